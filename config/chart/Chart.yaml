# Generated from package.json by `make generate`.
apiVersion: v2
name: berth
description: A layer 2 load balancer for Kubernetes clusters on their own machines
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: '>=1.28.0-0'
