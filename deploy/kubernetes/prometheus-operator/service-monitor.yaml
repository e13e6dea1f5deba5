# Each replica counts its own traffic, so all are scraped. The secret's SCRAPE_KEY is one of
# DRIFTGAUGE_API_KEYS or, better, the key of a caller that is allowed only `metrics`.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: driftgauge
spec:
  selector:
    matchLabels: {app: driftgauge}
  jobLabel: app
  endpoints:
    - port: http
      interval: 15s
      relabelings: # these are the same for every replica, and a monitor may want their names
        - {action: labeldrop, regex: container|endpoint|service}
      authorization:
        credentials: {name: driftgauge, key: SCRAPE_KEY}
