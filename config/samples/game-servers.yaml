# Through spec.network, for kruise-game 1.0.0 and later. Its TencentCloud-CLB plugin calls no cloud, and Berth answers for it.
apiVersion: game.kruise.io/v1alpha1
kind: GameServerSet
metadata:
  name: arena
spec:
  replicas: 3
  updateStrategy:
    rollingUpdate: { podUpdatePolicy: InPlaceIfPossible }
  network:
    networkType: TencentCloud-CLB
    networkConf:
      - { name: ClbIds, value: lan }
      - { name: PortProtocols, value: 7777/TCPUDP }
      - { name: Fixed, value: 'true' }
  gameServerTemplate:
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: game
          image: busybox:1
          imagePullPolicy: IfNotPresent
          # A stand-in for your server: it greets each TCP client.
          command: [nc, -ll, -p, '7777', -e, sh, -c, 'echo "Welcome to $(hostname)"']
