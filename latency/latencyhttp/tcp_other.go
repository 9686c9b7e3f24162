//go:build !linux

package latencyhttp

import "net"

func readTCPInfo(net.Conn) (tcpInfo, bool) { return tcpInfo{}, false }
