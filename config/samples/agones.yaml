# A Fleet whose GameServers each get a port on a VIP. docs/agones.md shows how to allocate one.
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: arena
spec:
  replicas: 2
  template:
    spec:
      ports:
        # Agones opens no port on the node.
        - { name: game, portPolicy: None, containerPort: 7654, protocol: UDP }
      template:
        metadata:
          labels:
            berth.dev/expose: 'true'
          annotations:
            berth.dev/listeners: 7654/UDP
        spec:
          containers:
            - name: game
              image: us-docker.pkg.dev/agones-images/examples/simple-game-server:0.41
