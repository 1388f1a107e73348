# Use addresses of your nodes' subnet that no DHCP server hands out.
apiVersion: berth.dev/v1alpha1
kind: VipPool
metadata:
  name: lan
spec:
  addresses:
    - 192.0.2.100-192.0.2.149
    - 2001:db8::100-2001:db8::149
