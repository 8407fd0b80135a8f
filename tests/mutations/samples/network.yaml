apiVersion: v1
kind: Service
metadata: {name: internal}
spec:
  selector: {app: web}
  sessionAffinity: ClientIP
  trafficDistribution: PreferClose
  externalIPs: [192.0.2.10]
  ports:
  - {name: http, port: 80, targetPort: http, appProtocol: kubernetes.io/h2c}
  - {name: dns, port: 53, protocol: UDP, targetPort: 5353}
---
apiVersion: v1
kind: Service
metadata: {name: balanced}
spec:
  type: LoadBalancer
  selector: {app: web}
  externalTrafficPolicy: Local
  loadBalancerClass: example.com/balancer
  loadBalancerSourceRanges: [192.0.2.0/24]
  ports: [{name: http, port: 80}, {name: https, port: 443}]
status:
  loadBalancer: {ingress: [{ip: 192.0.2.20, ports: [{port: 80, protocol: TCP}]}, {hostname: lb.example.com}]}
---
apiVersion: v1
kind: Service
metadata: {name: headless}
spec: {clusterIP: None, selector: {app: db}, publishNotReadyAddresses: true, ports: [{port: 5432}]}
---
apiVersion: v1
kind: Service
metadata: {name: alias}
spec: {type: ExternalName, externalName: db.example.com}
---
apiVersion: v1
kind: Endpoints
metadata: {name: endpoints}
subsets:
- addresses: [{ip: 10.1.0.4, hostname: web-0, nodeName: node-a, targetRef: {kind: Pod, name: web-0}}]
  notReadyAddresses: [{ip: 10.1.0.5}]
  ports: [{name: http, port: 80, appProtocol: http}, {name: dns, port: 53, protocol: UDP}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: slice, labels: {kubernetes.io/service-name: web}}
addressType: IPv4
ports: [{name: http, port: 80, appProtocol: http}, {name: dns, port: 53, protocol: UDP}]
endpoints:
- {addresses: [10.1.0.4], hostname: web-0, nodeName: node-a, zone: a, conditions: {ready: true}}
- {addresses: [10.1.0.5], hints: {forZones: [{name: a}], forNodes: [{name: node-a}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: ingress}
spec:
  ingressClassName: public
  defaultBackend: {resource: {apiGroup: example.com, kind: Bucket, name: static}}
  tls: [{hosts: [web.example.com], secretName: web-tls}]
  rules:
  - host: web.example.com
    http:
      paths:
      - {path: /api, pathType: Prefix, backend: {service: {name: api, port: {number: 80}}}}
      - {pathType: ImplementationSpecific, backend: {service: {name: web, port: {name: http}}}}
  - host: "*.example.com"
status: {loadBalancer: {ingress: [{ip: 192.0.2.20}, {hostname: lb.example.com}]}}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: ingress-class}
spec:
  controller: example.com/ingress
  parameters: {apiGroup: example.com, kind: Settings, name: public, scope: Namespace, namespace: edge}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: policy}
spec:
  podSelector: {matchLabels: {app: db}}
  policyTypes: [Ingress, Egress]
  ingress:
  - from: [{podSelector: {matchLabels: {app: web}}, namespaceSelector: {matchExpressions: [{key: team, operator: Exists}]}}]
    ports: [{port: postgres}]
  egress:
  - to: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.1.0.0/16]}}]
    ports: [{port: 8000, endPort: 9000, protocol: UDP}]
---
apiVersion: networking.k8s.io/v1
kind: ServiceCIDR
metadata: {name: range}
spec: {cidrs: [172.30.0.0/24]}
status: {conditions: [{type: Ready, status: "False", reason: Terminating, lastTransitionTime: "2030-01-02T03:04:05Z"}]}
---
apiVersion: networking.k8s.io/v1
kind: IPAddress
metadata: {name: 192.0.2.100}
spec: {parentRef: {group: example.com, resource: gateways, namespace: edge, name: public}}
