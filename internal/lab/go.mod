module github.com/inferlat/inferlat/internal/lab

go 1.26.0

require github.com/inferlat/inferlat v0.0.0

replace github.com/inferlat/inferlat => ../..
