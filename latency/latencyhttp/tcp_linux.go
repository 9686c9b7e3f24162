package latencyhttp

import (
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func readTCPInfo(conn net.Conn) (info tcpInfo, ok bool) {
	if wrapper, wraps := conn.(interface{ NetConn() net.Conn }); wraps {
		return readTCPInfo(wrapper.NetConn())
	}
	socket, isSocket := conn.(syscall.Conn)
	if !isSocket {
		return info, false
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return info, false
	}
	_ = raw.Control(func(fd uintptr) { // not run if the connection has been closed
		if t, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			info, ok = tcpInfo{time.Duration(t.Rtt) * time.Microsecond, t.Total_retrans}, true
		}
	})
	return info, ok
}
