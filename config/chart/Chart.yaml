# Generated from package.json by `make generate`.
apiVersion: v2
name: berth
description: A load balancer for Kubernetes clusters on their own machines
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: '>=1.28.0-0'
