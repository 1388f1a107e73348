# Through the pod template, for any release of kruise-game.
apiVersion: game.kruise.io/v1alpha1
kind: GameServerSet
metadata:
  name: lobby
spec:
  replicas: 3
  updateStrategy:
    rollingUpdate: { podUpdatePolicy: InPlaceIfPossible }
  gameServerTemplate:
    metadata:
      annotations:
        game.kruise.io/network-type: Berth
        game.kruise.io/network-conf: '[{"name":"Pools","value":"lan"},{"name":"PortProtocols","value":"7777/TCPUDP"}]'
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: game
          image: busybox:1
          imagePullPolicy: IfNotPresent
          # A stand-in for your server: it greets each TCP client.
          command: [nc, -ll, -p, '7777', -e, sh, -c, 'echo "Welcome to $(hostname)"']
