"""What every Kubernetes apiserver must do. `make interop` runs the same tests on the real one."""
