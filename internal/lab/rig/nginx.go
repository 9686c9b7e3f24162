package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// One process in the foreground, with every path under its prefix.
const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {}
http {
	%s
	client_body_temp_path body;
	proxy_temp_path proxy;
	fastcgi_temp_path fastcgi;
	uwsgi_temp_path uwsgi;
	scgi_temp_path scgi;
	server {
		listen %s;
		%s
	}
}
`

// Nginx starts nginx with the given directives in its http and server blocks, which must answer
// /health. It returns its URL, and the folder that relative paths start from.
func Nginx(tb testing.TB, inHTTP, inServer string) (url, prefix string) {
	tb.Helper()
	path, prefix, addr := Tool(tb, "nginx", "apt-get install nginx"), tb.TempDir(), Addr(tb)
	file := filepath.Join(prefix, "nginx.conf")
	if err := os.WriteFile(file, fmt.Appendf(nil, nginxConfig, inHTTP, addr, inServer), 0o600); err != nil {
		tb.Fatal(err)
	}
	Start(tb, "http://"+addr+"/health", path, "-p", prefix, "-c", file, "-e", "stderr")
	return "http://" + addr, prefix
}
