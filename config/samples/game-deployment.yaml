# A port for each pod of a plain Deployment.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: match
spec:
  replicas: 3
  selector:
    matchLabels: { app: match }
  template:
    metadata:
      labels: { app: match, berth.dev/expose: 'true' }
      annotations: { berth.dev/listeners: 7777/TCP }
    spec:
      # A pod is not ready until its ports serve, so a refused request stops a rollout.
      readinessGates:
        - conditionType: berth.dev/Ready
      terminationGracePeriodSeconds: 1
      containers:
        - name: game
          image: busybox:1
          imagePullPolicy: IfNotPresent
          # A stand-in for your server: it waits for its endpoints, and then tells them to each TCP client.
          command:
            [sh, -c, 'until [ -s /berth/endpoints ]; do sleep 1; done; exec nc -ll -p 7777 -e cat /berth/endpoints']
          volumeMounts:
            - { name: berth, mountPath: /berth }
      volumes:
        - name: berth
          downwardAPI:
            items:
              - { path: endpoints, fieldRef: { fieldPath: "metadata.annotations['berth.dev/endpoints']" } }
