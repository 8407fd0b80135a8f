module example.com/widgets

go 1.23.0

require k8s.io/client-go v0.32.3
