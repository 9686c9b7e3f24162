# Written by latencyprom.WriteRules. Change the objectives, not this file.
groups:
  - name: "inferlat burn: latency"
    rules:
      - record: inferlat:slo_requests:increase
        expr: |
          sum by (job, objective) (increase(inferlat_slo_requests_total{objective="latency", exclude_queue="true"}[5m]))
        labels:
          objective: "latency"
          window: "5m"
      - record: inferlat:slo_violation:increase
        expr: |
          sum by (job, objective) (increase(inferlat_slo_violation_total{objective="latency", exclude_queue="true"}[5m]))
        labels:
          objective: "latency"
          window: "5m"
      - record: inferlat:slo_burn_rate:ratio
        expr: |
          inferlat:slo_violation:increase{objective="latency", window="5m"}
          / (inferlat:slo_requests:increase{objective="latency", window="5m"} > 0) / 0.01
        labels:
          objective: "latency"
          window: "5m"
      - record: inferlat:slo_requests:increase
        expr: |
          sum by (job, objective) (increase(inferlat_slo_requests_total{objective="latency", exclude_queue="true"}[30m]))
        labels:
          objective: "latency"
          window: "30m"
      - record: inferlat:slo_violation:increase
        expr: |
          sum by (job, objective) (increase(inferlat_slo_violation_total{objective="latency", exclude_queue="true"}[30m]))
        labels:
          objective: "latency"
          window: "30m"
      - record: inferlat:slo_burn_rate:ratio
        expr: |
          inferlat:slo_violation:increase{objective="latency", window="30m"}
          / (inferlat:slo_requests:increase{objective="latency", window="30m"} > 0) / 0.01
        labels:
          objective: "latency"
          window: "30m"
      - record: inferlat:slo_requests:increase
        expr: |
          sum by (job, objective) (increase(inferlat_slo_requests_total{objective="latency", exclude_queue="true"}[1h]))
        labels:
          objective: "latency"
          window: "1h"
      - record: inferlat:slo_violation:increase
        expr: |
          sum by (job, objective) (increase(inferlat_slo_violation_total{objective="latency", exclude_queue="true"}[1h]))
        labels:
          objective: "latency"
          window: "1h"
      - record: inferlat:slo_burn_rate:ratio
        expr: |
          inferlat:slo_violation:increase{objective="latency", window="1h"}
          / (inferlat:slo_requests:increase{objective="latency", window="1h"} > 0) / 0.01
        labels:
          objective: "latency"
          window: "1h"
      - record: inferlat:slo_requests:increase
        expr: |
          sum by (job, objective) (increase(inferlat_slo_requests_total{objective="latency", exclude_queue="true"}[6h]))
        labels:
          objective: "latency"
          window: "6h"
      - record: inferlat:slo_violation:increase
        expr: |
          sum by (job, objective) (increase(inferlat_slo_violation_total{objective="latency", exclude_queue="true"}[6h]))
        labels:
          objective: "latency"
          window: "6h"
      - record: inferlat:slo_burn_rate:ratio
        expr: |
          inferlat:slo_violation:increase{objective="latency", window="6h"}
          / (inferlat:slo_requests:increase{objective="latency", window="6h"} > 0) / 0.01
        labels:
          objective: "latency"
          window: "6h"
      - record: inferlat:slo_requests:increase
        expr: |
          sum by (job, objective) (increase(inferlat_slo_requests_total{objective="latency", exclude_queue="true"}[3d]))
        labels:
          objective: "latency"
          window: "3d"
      - record: inferlat:slo_violation:increase
        expr: |
          sum by (job, objective) (increase(inferlat_slo_violation_total{objective="latency", exclude_queue="true"}[3d]))
        labels:
          objective: "latency"
          window: "3d"
      - record: inferlat:slo_burn_rate:ratio
        expr: |
          inferlat:slo_violation:increase{objective="latency", window="3d"}
          / (inferlat:slo_requests:increase{objective="latency", window="3d"} > 0) / 0.01
        labels:
          objective: "latency"
          window: "3d"
      - record: inferlat:slo_incident:burn_rate
        expr: |
          inferlat:slo_burn_rate:ratio{objective="latency", window="1h"} > 14.4
          and on (job, objective) (
            ALERTS{objective="latency", alertname="inferlat_slo_burn", burn="fast_burn", alertstate="firing"}
            or on (job, objective) inferlat:slo_incident:burn_rate{objective="latency", burn="fast_burn"}
          )
        labels:
          objective: "latency"
          burn: "fast_burn"
      - alert: inferlat_slo_burn
        expr: |
          inferlat:slo_burn_rate:ratio{objective="latency", window="1h"} > 14.4
          and on (job, objective) (
            (
              inferlat:slo_burn_rate:ratio{objective="latency", window="5m"} > 14.4
              and on (job, objective) (
                (
                  (
                    sqrt(0.856 * (inferlat:slo_violation:increase{objective="latency", window="1h"} >= 2))
                    - sqrt(0.144 * (1 + clamp_min(inferlat:slo_requests:increase{objective="latency", window="1h"} - inferlat:slo_violation:increase{objective="latency", window="1h"}, 0)))
                    > 0.8224
                  )
                  unless on (job, objective) inferlat:slo_incident:burn_rate{objective="latency", burn="fast_burn"}
                )
                or on (job, objective) (
                  (
                    sqrt(0.856 * (inferlat:slo_violation:increase{objective="latency", window="5m"} >= 2))
                    - sqrt(0.144 * (1 + clamp_min(inferlat:slo_requests:increase{objective="latency", window="5m"} - inferlat:slo_violation:increase{objective="latency", window="5m"}, 0)))
                    > 0.8224
                  )
                  and on (job, objective) inferlat:slo_incident:burn_rate{objective="latency", burn="fast_burn"}
                )
              )
            )
            or on (job, objective) (
              ALERTS{objective="latency", alertname="inferlat_slo_burn", burn="fast_burn", alertstate="firing"}
              unless on (job, objective) (
                (
                  sqrt(clamp_min(inferlat:slo_requests:increase{objective="latency", window="5m"} - inferlat:slo_violation:increase{objective="latency", window="5m"}, 0)
                    * ignoring (window) clamp_max(0.01 * inferlat:slo_burn_rate:ratio{objective="latency", window="1h"}, 1))
                  - sqrt((1 + inferlat:slo_violation:increase{objective="latency", window="5m"})
                    * ignoring (window) (1 - clamp_max(0.01 * inferlat:slo_burn_rate:ratio{objective="latency", window="1h"}, 1)))
                  > 0.8224
                )
                unless on (job, objective) inferlat:slo_burn_rate:ratio{objective="latency", window="5m"} > 14.4
              )
            )
          )
        labels:
          objective: "latency"
          burn: "fast_burn"
          severity: "page"
        annotations:
          summary: "SLO \"latency\" has a burn rate over 14.4x, over both 1h and 5m"
          description: "The burn rate is {{ printf \"%.1f\" $value }}x. The objective is 99% of requests: response time within 200ms + 15ms per 1k input tokens, queue excluded."
      - record: inferlat:slo_incident:burn_rate
        expr: |
          inferlat:slo_burn_rate:ratio{objective="latency", window="6h"} > 6
          and on (job, objective) (
            ALERTS{objective="latency", alertname="inferlat_slo_burn", burn="medium_burn", alertstate="firing"}
            or on (job, objective) inferlat:slo_incident:burn_rate{objective="latency", burn="medium_burn"}
          )
        labels:
          objective: "latency"
          burn: "medium_burn"
      - alert: inferlat_slo_burn
        expr: |
          inferlat:slo_burn_rate:ratio{objective="latency", window="6h"} > 6
          and on (job, objective) (
            (
              inferlat:slo_burn_rate:ratio{objective="latency", window="30m"} > 6
              and on (job, objective) (
                (
                  (
                    sqrt(0.94 * (inferlat:slo_violation:increase{objective="latency", window="6h"} >= 2))
                    - sqrt(0.06 * (1 + clamp_min(inferlat:slo_requests:increase{objective="latency", window="6h"} - inferlat:slo_violation:increase{objective="latency", window="6h"}, 0)))
                    > 0.8224
                  )
                  unless on (job, objective) inferlat:slo_incident:burn_rate{objective="latency", burn="medium_burn"}
                )
                or on (job, objective) (
                  (
                    sqrt(0.94 * (inferlat:slo_violation:increase{objective="latency", window="30m"} >= 2))
                    - sqrt(0.06 * (1 + clamp_min(inferlat:slo_requests:increase{objective="latency", window="30m"} - inferlat:slo_violation:increase{objective="latency", window="30m"}, 0)))
                    > 0.8224
                  )
                  and on (job, objective) inferlat:slo_incident:burn_rate{objective="latency", burn="medium_burn"}
                )
              )
            )
            or on (job, objective) (
              ALERTS{objective="latency", alertname="inferlat_slo_burn", burn="medium_burn", alertstate="firing"}
              unless on (job, objective) (
                (
                  sqrt(clamp_min(inferlat:slo_requests:increase{objective="latency", window="30m"} - inferlat:slo_violation:increase{objective="latency", window="30m"}, 0)
                    * ignoring (window) clamp_max(0.01 * inferlat:slo_burn_rate:ratio{objective="latency", window="6h"}, 1))
                  - sqrt((1 + inferlat:slo_violation:increase{objective="latency", window="30m"})
                    * ignoring (window) (1 - clamp_max(0.01 * inferlat:slo_burn_rate:ratio{objective="latency", window="6h"}, 1)))
                  > 0.8224
                )
                unless on (job, objective) inferlat:slo_burn_rate:ratio{objective="latency", window="30m"} > 6
              )
            )
          )
        labels:
          objective: "latency"
          burn: "medium_burn"
          severity: "page"
        annotations:
          summary: "SLO \"latency\" has a burn rate over 6x, over both 6h and 30m"
          description: "The burn rate is {{ printf \"%.1f\" $value }}x. The objective is 99% of requests: response time within 200ms + 15ms per 1k input tokens, queue excluded."
      - record: inferlat:slo_incident:burn_rate
        expr: |
          inferlat:slo_burn_rate:ratio{objective="latency", window="3d"} > 1
          and on (job, objective) (
            ALERTS{objective="latency", alertname="inferlat_slo_burn", burn="slow_burn", alertstate="firing"}
            or on (job, objective) inferlat:slo_incident:burn_rate{objective="latency", burn="slow_burn"}
          )
        labels:
          objective: "latency"
          burn: "slow_burn"
      - alert: inferlat_slo_burn
        expr: |
          inferlat:slo_burn_rate:ratio{objective="latency", window="3d"} > 1
          and on (job, objective) (
            (
              inferlat:slo_burn_rate:ratio{objective="latency", window="6h"} > 1
              and on (job, objective) (
                (
                  (
                    sqrt(0.99 * (inferlat:slo_violation:increase{objective="latency", window="3d"} >= 2))
                    - sqrt(0.01 * (1 + clamp_min(inferlat:slo_requests:increase{objective="latency", window="3d"} - inferlat:slo_violation:increase{objective="latency", window="3d"}, 0)))
                    > 0.8224
                  )
                  unless on (job, objective) inferlat:slo_incident:burn_rate{objective="latency", burn="slow_burn"}
                )
                or on (job, objective) (
                  (
                    sqrt(0.99 * (inferlat:slo_violation:increase{objective="latency", window="6h"} >= 2))
                    - sqrt(0.01 * (1 + clamp_min(inferlat:slo_requests:increase{objective="latency", window="6h"} - inferlat:slo_violation:increase{objective="latency", window="6h"}, 0)))
                    > 0.8224
                  )
                  and on (job, objective) inferlat:slo_incident:burn_rate{objective="latency", burn="slow_burn"}
                )
              )
            )
            or on (job, objective) (
              ALERTS{objective="latency", alertname="inferlat_slo_burn", burn="slow_burn", alertstate="firing"}
              unless on (job, objective) (
                (
                  sqrt(clamp_min(inferlat:slo_requests:increase{objective="latency", window="6h"} - inferlat:slo_violation:increase{objective="latency", window="6h"}, 0)
                    * ignoring (window) clamp_max(0.01 * inferlat:slo_burn_rate:ratio{objective="latency", window="3d"}, 1))
                  - sqrt((1 + inferlat:slo_violation:increase{objective="latency", window="6h"})
                    * ignoring (window) (1 - clamp_max(0.01 * inferlat:slo_burn_rate:ratio{objective="latency", window="3d"}, 1)))
                  > 0.8224
                )
                unless on (job, objective) inferlat:slo_burn_rate:ratio{objective="latency", window="6h"} > 1
              )
            )
          )
        labels:
          objective: "latency"
          burn: "slow_burn"
          severity: "ticket"
        annotations:
          summary: "SLO \"latency\" has a burn rate over 1x, over both 3d and 6h"
          description: "The burn rate is {{ printf \"%.1f\" $value }}x. The objective is 99% of requests: response time within 200ms + 15ms per 1k input tokens, queue excluded."
  - name: "inferlat budget: latency"
    interval: 2m
    rules:
      - record: inferlat:slo_error_budget_remaining:ratio
        expr: |
          1 - sum by (job, objective) (increase(inferlat_slo_violation_total{objective="latency", exclude_queue="true"}[30d]))
          / clamp_min(sum by (job, objective) (increase(inferlat_slo_requests_total{objective="latency", exclude_queue="true"}[30d])), 1) / 0.01
        labels:
          objective: "latency"
  - name: "inferlat burn: availability"
    rules:
      - record: inferlat:slo_requests:increase
        expr: |
          sum by (job, objective) (increase(inferlat_slo_requests_total{objective="availability", exclude_queue="false"}[5m]))
        labels:
          objective: "availability"
          window: "5m"
      - record: inferlat:slo_violation:increase
        expr: |
          sum by (job, objective) (increase(inferlat_slo_violation_total{objective="availability", exclude_queue="false"}[5m]))
        labels:
          objective: "availability"
          window: "5m"
      - record: inferlat:slo_burn_rate:ratio
        expr: |
          inferlat:slo_violation:increase{objective="availability", window="5m"}
          / (inferlat:slo_requests:increase{objective="availability", window="5m"} > 0) / 0.001
        labels:
          objective: "availability"
          window: "5m"
      - record: inferlat:slo_requests:increase
        expr: |
          sum by (job, objective) (increase(inferlat_slo_requests_total{objective="availability", exclude_queue="false"}[30m]))
        labels:
          objective: "availability"
          window: "30m"
      - record: inferlat:slo_violation:increase
        expr: |
          sum by (job, objective) (increase(inferlat_slo_violation_total{objective="availability", exclude_queue="false"}[30m]))
        labels:
          objective: "availability"
          window: "30m"
      - record: inferlat:slo_burn_rate:ratio
        expr: |
          inferlat:slo_violation:increase{objective="availability", window="30m"}
          / (inferlat:slo_requests:increase{objective="availability", window="30m"} > 0) / 0.001
        labels:
          objective: "availability"
          window: "30m"
      - record: inferlat:slo_requests:increase
        expr: |
          sum by (job, objective) (increase(inferlat_slo_requests_total{objective="availability", exclude_queue="false"}[1h]))
        labels:
          objective: "availability"
          window: "1h"
      - record: inferlat:slo_violation:increase
        expr: |
          sum by (job, objective) (increase(inferlat_slo_violation_total{objective="availability", exclude_queue="false"}[1h]))
        labels:
          objective: "availability"
          window: "1h"
      - record: inferlat:slo_burn_rate:ratio
        expr: |
          inferlat:slo_violation:increase{objective="availability", window="1h"}
          / (inferlat:slo_requests:increase{objective="availability", window="1h"} > 0) / 0.001
        labels:
          objective: "availability"
          window: "1h"
      - record: inferlat:slo_requests:increase
        expr: |
          sum by (job, objective) (increase(inferlat_slo_requests_total{objective="availability", exclude_queue="false"}[6h]))
        labels:
          objective: "availability"
          window: "6h"
      - record: inferlat:slo_violation:increase
        expr: |
          sum by (job, objective) (increase(inferlat_slo_violation_total{objective="availability", exclude_queue="false"}[6h]))
        labels:
          objective: "availability"
          window: "6h"
      - record: inferlat:slo_burn_rate:ratio
        expr: |
          inferlat:slo_violation:increase{objective="availability", window="6h"}
          / (inferlat:slo_requests:increase{objective="availability", window="6h"} > 0) / 0.001
        labels:
          objective: "availability"
          window: "6h"
      - record: inferlat:slo_requests:increase
        expr: |
          sum by (job, objective) (increase(inferlat_slo_requests_total{objective="availability", exclude_queue="false"}[3d]))
        labels:
          objective: "availability"
          window: "3d"
      - record: inferlat:slo_violation:increase
        expr: |
          sum by (job, objective) (increase(inferlat_slo_violation_total{objective="availability", exclude_queue="false"}[3d]))
        labels:
          objective: "availability"
          window: "3d"
      - record: inferlat:slo_burn_rate:ratio
        expr: |
          inferlat:slo_violation:increase{objective="availability", window="3d"}
          / (inferlat:slo_requests:increase{objective="availability", window="3d"} > 0) / 0.001
        labels:
          objective: "availability"
          window: "3d"
      - record: inferlat:slo_incident:burn_rate
        expr: |
          inferlat:slo_burn_rate:ratio{objective="availability", window="1h"} > 14.4
          and on (job, objective) (
            ALERTS{objective="availability", alertname="inferlat_slo_burn", burn="fast_burn", alertstate="firing"}
            or on (job, objective) inferlat:slo_incident:burn_rate{objective="availability", burn="fast_burn"}
          )
        labels:
          objective: "availability"
          burn: "fast_burn"
      - alert: inferlat_slo_burn
        expr: |
          inferlat:slo_burn_rate:ratio{objective="availability", window="1h"} > 14.4
          and on (job, objective) (
            (
              inferlat:slo_burn_rate:ratio{objective="availability", window="5m"} > 14.4
              and on (job, objective) (
                (
                  (
                    sqrt(0.9856 * (inferlat:slo_violation:increase{objective="availability", window="1h"} >= 2))
                    - sqrt(0.0144 * (1 + clamp_min(inferlat:slo_requests:increase{objective="availability", window="1h"} - inferlat:slo_violation:increase{objective="availability", window="1h"}, 0)))
                    > 0.8224
                  )
                  unless on (job, objective) inferlat:slo_incident:burn_rate{objective="availability", burn="fast_burn"}
                )
                or on (job, objective) (
                  (
                    sqrt(0.9856 * (inferlat:slo_violation:increase{objective="availability", window="5m"} >= 2))
                    - sqrt(0.0144 * (1 + clamp_min(inferlat:slo_requests:increase{objective="availability", window="5m"} - inferlat:slo_violation:increase{objective="availability", window="5m"}, 0)))
                    > 0.8224
                  )
                  and on (job, objective) inferlat:slo_incident:burn_rate{objective="availability", burn="fast_burn"}
                )
              )
            )
            or on (job, objective) (
              ALERTS{objective="availability", alertname="inferlat_slo_burn", burn="fast_burn", alertstate="firing"}
              unless on (job, objective) (
                (
                  sqrt(clamp_min(inferlat:slo_requests:increase{objective="availability", window="5m"} - inferlat:slo_violation:increase{objective="availability", window="5m"}, 0)
                    * ignoring (window) clamp_max(0.001 * inferlat:slo_burn_rate:ratio{objective="availability", window="1h"}, 1))
                  - sqrt((1 + inferlat:slo_violation:increase{objective="availability", window="5m"})
                    * ignoring (window) (1 - clamp_max(0.001 * inferlat:slo_burn_rate:ratio{objective="availability", window="1h"}, 1)))
                  > 0.8224
                )
                unless on (job, objective) inferlat:slo_burn_rate:ratio{objective="availability", window="5m"} > 14.4
              )
            )
          )
        labels:
          objective: "availability"
          burn: "fast_burn"
          severity: "page"
        annotations:
          summary: "SLO \"availability\" has a burn rate over 14.4x, over both 1h and 5m"
          description: "The burn rate is {{ printf \"%.1f\" $value }}x. The objective is 99.9% of requests succeed."
      - record: inferlat:slo_incident:burn_rate
        expr: |
          inferlat:slo_burn_rate:ratio{objective="availability", window="6h"} > 6
          and on (job, objective) (
            ALERTS{objective="availability", alertname="inferlat_slo_burn", burn="medium_burn", alertstate="firing"}
            or on (job, objective) inferlat:slo_incident:burn_rate{objective="availability", burn="medium_burn"}
          )
        labels:
          objective: "availability"
          burn: "medium_burn"
      - alert: inferlat_slo_burn
        expr: |
          inferlat:slo_burn_rate:ratio{objective="availability", window="6h"} > 6
          and on (job, objective) (
            (
              inferlat:slo_burn_rate:ratio{objective="availability", window="30m"} > 6
              and on (job, objective) (
                (
                  (
                    sqrt(0.994 * (inferlat:slo_violation:increase{objective="availability", window="6h"} >= 2))
                    - sqrt(0.006 * (1 + clamp_min(inferlat:slo_requests:increase{objective="availability", window="6h"} - inferlat:slo_violation:increase{objective="availability", window="6h"}, 0)))
                    > 0.8224
                  )
                  unless on (job, objective) inferlat:slo_incident:burn_rate{objective="availability", burn="medium_burn"}
                )
                or on (job, objective) (
                  (
                    sqrt(0.994 * (inferlat:slo_violation:increase{objective="availability", window="30m"} >= 2))
                    - sqrt(0.006 * (1 + clamp_min(inferlat:slo_requests:increase{objective="availability", window="30m"} - inferlat:slo_violation:increase{objective="availability", window="30m"}, 0)))
                    > 0.8224
                  )
                  and on (job, objective) inferlat:slo_incident:burn_rate{objective="availability", burn="medium_burn"}
                )
              )
            )
            or on (job, objective) (
              ALERTS{objective="availability", alertname="inferlat_slo_burn", burn="medium_burn", alertstate="firing"}
              unless on (job, objective) (
                (
                  sqrt(clamp_min(inferlat:slo_requests:increase{objective="availability", window="30m"} - inferlat:slo_violation:increase{objective="availability", window="30m"}, 0)
                    * ignoring (window) clamp_max(0.001 * inferlat:slo_burn_rate:ratio{objective="availability", window="6h"}, 1))
                  - sqrt((1 + inferlat:slo_violation:increase{objective="availability", window="30m"})
                    * ignoring (window) (1 - clamp_max(0.001 * inferlat:slo_burn_rate:ratio{objective="availability", window="6h"}, 1)))
                  > 0.8224
                )
                unless on (job, objective) inferlat:slo_burn_rate:ratio{objective="availability", window="30m"} > 6
              )
            )
          )
        labels:
          objective: "availability"
          burn: "medium_burn"
          severity: "page"
        annotations:
          summary: "SLO \"availability\" has a burn rate over 6x, over both 6h and 30m"
          description: "The burn rate is {{ printf \"%.1f\" $value }}x. The objective is 99.9% of requests succeed."
      - record: inferlat:slo_incident:burn_rate
        expr: |
          inferlat:slo_burn_rate:ratio{objective="availability", window="3d"} > 1
          and on (job, objective) (
            ALERTS{objective="availability", alertname="inferlat_slo_burn", burn="slow_burn", alertstate="firing"}
            or on (job, objective) inferlat:slo_incident:burn_rate{objective="availability", burn="slow_burn"}
          )
        labels:
          objective: "availability"
          burn: "slow_burn"
      - alert: inferlat_slo_burn
        expr: |
          inferlat:slo_burn_rate:ratio{objective="availability", window="3d"} > 1
          and on (job, objective) (
            (
              inferlat:slo_burn_rate:ratio{objective="availability", window="6h"} > 1
              and on (job, objective) (
                (
                  (
                    sqrt(0.999 * (inferlat:slo_violation:increase{objective="availability", window="3d"} >= 2))
                    - sqrt(0.001 * (1 + clamp_min(inferlat:slo_requests:increase{objective="availability", window="3d"} - inferlat:slo_violation:increase{objective="availability", window="3d"}, 0)))
                    > 0.8224
                  )
                  unless on (job, objective) inferlat:slo_incident:burn_rate{objective="availability", burn="slow_burn"}
                )
                or on (job, objective) (
                  (
                    sqrt(0.999 * (inferlat:slo_violation:increase{objective="availability", window="6h"} >= 2))
                    - sqrt(0.001 * (1 + clamp_min(inferlat:slo_requests:increase{objective="availability", window="6h"} - inferlat:slo_violation:increase{objective="availability", window="6h"}, 0)))
                    > 0.8224
                  )
                  and on (job, objective) inferlat:slo_incident:burn_rate{objective="availability", burn="slow_burn"}
                )
              )
            )
            or on (job, objective) (
              ALERTS{objective="availability", alertname="inferlat_slo_burn", burn="slow_burn", alertstate="firing"}
              unless on (job, objective) (
                (
                  sqrt(clamp_min(inferlat:slo_requests:increase{objective="availability", window="6h"} - inferlat:slo_violation:increase{objective="availability", window="6h"}, 0)
                    * ignoring (window) clamp_max(0.001 * inferlat:slo_burn_rate:ratio{objective="availability", window="3d"}, 1))
                  - sqrt((1 + inferlat:slo_violation:increase{objective="availability", window="6h"})
                    * ignoring (window) (1 - clamp_max(0.001 * inferlat:slo_burn_rate:ratio{objective="availability", window="3d"}, 1)))
                  > 0.8224
                )
                unless on (job, objective) inferlat:slo_burn_rate:ratio{objective="availability", window="6h"} > 1
              )
            )
          )
        labels:
          objective: "availability"
          burn: "slow_burn"
          severity: "ticket"
        annotations:
          summary: "SLO \"availability\" has a burn rate over 1x, over both 3d and 6h"
          description: "The burn rate is {{ printf \"%.1f\" $value }}x. The objective is 99.9% of requests succeed."
  - name: "inferlat budget: availability"
    interval: 2m
    rules:
      - record: inferlat:slo_error_budget_remaining:ratio
        expr: |
          1 - sum by (job, objective) (increase(inferlat_slo_violation_total{objective="availability", exclude_queue="false"}[30d]))
          / clamp_min(sum by (job, objective) (increase(inferlat_slo_requests_total{objective="availability", exclude_queue="false"}[30d])), 1) / 0.001
        labels:
          objective: "availability"
  - name: "inferlat health"
    rules:
      - alert: inferlat_stuck_requests
        expr: |
          (
            sum by (job) (inferlat_requests_overdue{})
            >= clamp_min(0.01 * (60 * sum by (job) (rate(inferlat_requests_started_total{}[2m])) or 0 * sum by (job) (inferlat_requests_overdue{})), 3)
          )
          or on (job) (
            (
              max_over_time(sum by (job) (inferlat_requests_overdue{})[1m:10s])
              >= clamp_min(0.01 * (60 * sum by (job) (rate(inferlat_requests_started_total{}[2m])) or 0 * sum by (job) (inferlat_requests_overdue{})), 3) / 2
            )
            and on (job) ALERTS{alertname="inferlat_stuck_requests", alertstate="firing"}
          )
        for: 30s
        labels:
          severity: "page"
        annotations:
          summary: "Requests in flight have gone far too long without output"
          description: "{{ printf \"%.0f\" $value }} requests are overdue. inferlat_requests_overdue says in which stage."
      - alert: inferlat_abandoned_streams
        expr: |
          (
            (
              (sum by (job) (increase(inferlat_abandoned_streams_total{kind="served"}[2m])) or sum by (job) (increase(inferlat_abandoned_streams_total{kind="called"}[2m])))
              / ((sum by (job) (increase(inferlat_streams_total{kind="served"}[2m])) or sum by (job) (increase(inferlat_streams_total{kind="called"}[2m]))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[2m])), 0))
              > 0.02
            )
            and on (job) (
              (sum by (job) (increase(inferlat_abandoned_streams_total{kind="served"}[2m] offset 2m)) or sum by (job) (increase(inferlat_abandoned_streams_total{kind="called"}[2m] offset 2m)))
              / ((sum by (job) (increase(inferlat_streams_total{kind="served"}[2m] offset 2m)) or sum by (job) (increase(inferlat_streams_total{kind="called"}[2m] offset 2m))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[2m] offset 2m)), 0))
              > 0.02
            )
            and on (job) (
              (
                sqrt((1 - 0.02) * ((sum by (job) (increase(inferlat_abandoned_streams_total{kind="served"}[4m])) or sum by (job) (increase(inferlat_abandoned_streams_total{kind="called"}[4m]))) >= 5))
                - sqrt(0.02 * (1 + clamp_min(((sum by (job) (increase(inferlat_streams_total{kind="served"}[4m])) or sum by (job) (increase(inferlat_streams_total{kind="called"}[4m]))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[4m])), 0)) - (sum by (job) (increase(inferlat_abandoned_streams_total{kind="served"}[4m])) or sum by (job) (increase(inferlat_abandoned_streams_total{kind="called"}[4m]))), 0)))
                > 1.86
              )
              or on (job) (
                sqrt((1 - 0.02) * ((sum by (job) (increase(inferlat_abandoned_streams_total{kind="served"}[16m])) or sum by (job) (increase(inferlat_abandoned_streams_total{kind="called"}[16m]))) >= 5))
                - sqrt(0.02 * (1 + clamp_min(((sum by (job) (increase(inferlat_streams_total{kind="served"}[16m])) or sum by (job) (increase(inferlat_streams_total{kind="called"}[16m]))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[16m])), 0)) - (sum by (job) (increase(inferlat_abandoned_streams_total{kind="served"}[16m])) or sum by (job) (increase(inferlat_abandoned_streams_total{kind="called"}[16m]))), 0)))
                > 1.86
              )
            )
          )
          or on (job) (
            (
              (sum by (job) (increase(inferlat_abandoned_streams_total{kind="served"}[4m])) or sum by (job) (increase(inferlat_abandoned_streams_total{kind="called"}[4m])))
              / ((sum by (job) (increase(inferlat_streams_total{kind="served"}[4m])) or sum by (job) (increase(inferlat_streams_total{kind="called"}[4m]))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[4m])), 0))
              > 0.01
            )
            and on (job) ALERTS{alertname="inferlat_abandoned_streams", alertstate="firing"}
          )
        labels:
          severity: "page"
        annotations:
          summary: "The share of requests with the symptom abandoned is over 2%"
          description: "The share is {{ $value | humanizePercentage }}."
      - alert: inferlat_deferred_failures
        expr: |
          (
            (
              sum by (job) (increase(inferlat_requests_total{kind="called", op="deferred", outcome!="ok"}[2m]))
              / sum by (job) (increase(inferlat_requests_total{kind="called", op="deferred"}[2m]))
              > 0.1
            )
            and on (job) (
              sum by (job) (increase(inferlat_requests_total{kind="called", op="deferred", outcome!="ok"}[2m] offset 2m))
              / sum by (job) (increase(inferlat_requests_total{kind="called", op="deferred"}[2m] offset 2m))
              > 0.1
            )
            and on (job) (
              (
                sqrt((1 - 0.1) * (sum by (job) (increase(inferlat_requests_total{kind="called", op="deferred", outcome!="ok"}[4m])) >= 5))
                - sqrt(0.1 * (1 + clamp_min(sum by (job) (increase(inferlat_requests_total{kind="called", op="deferred"}[4m])) - sum by (job) (increase(inferlat_requests_total{kind="called", op="deferred", outcome!="ok"}[4m])), 0)))
                > 1.86
              )
              or on (job) (
                sqrt((1 - 0.1) * (sum by (job) (increase(inferlat_requests_total{kind="called", op="deferred", outcome!="ok"}[16m])) >= 5))
                - sqrt(0.1 * (1 + clamp_min(sum by (job) (increase(inferlat_requests_total{kind="called", op="deferred"}[16m])) - sum by (job) (increase(inferlat_requests_total{kind="called", op="deferred", outcome!="ok"}[16m])), 0)))
                > 1.86
              )
            )
          )
          or on (job) (
            (
              sum by (job) (increase(inferlat_requests_total{kind="called", op="deferred", outcome!="ok"}[4m]))
              / sum by (job) (increase(inferlat_requests_total{kind="called", op="deferred"}[4m]))
              > 0.05
            )
            and on (job) ALERTS{alertname="inferlat_deferred_failures", alertstate="firing"}
          )
        labels:
          severity: "page"
        annotations:
          summary: "The share of requests with the symptom deferred_failed is over 10%"
          description: "The share is {{ $value | humanizePercentage }}."
      - alert: inferlat_shed_load
        expr: |
          (
            (
              (sum by (job) (increase(inferlat_requests_total{kind="served", outcome="rejected"}[2m])) or sum by (job) (increase(inferlat_requests_total{kind="called", outcome="rejected"}[2m])))
              / ((sum by (job) (increase(inferlat_requests_total{kind="served"}[2m])) or sum by (job) (increase(inferlat_requests_total{kind="called"}[2m]))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[2m])), 0))
              > 0.05
            )
            and on (job) (
              (sum by (job) (increase(inferlat_requests_total{kind="served", outcome="rejected"}[2m] offset 2m)) or sum by (job) (increase(inferlat_requests_total{kind="called", outcome="rejected"}[2m] offset 2m)))
              / ((sum by (job) (increase(inferlat_requests_total{kind="served"}[2m] offset 2m)) or sum by (job) (increase(inferlat_requests_total{kind="called"}[2m] offset 2m))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[2m] offset 2m)), 0))
              > 0.05
            )
            and on (job) (
              (
                sqrt((1 - 0.05) * ((sum by (job) (increase(inferlat_requests_total{kind="served", outcome="rejected"}[4m])) or sum by (job) (increase(inferlat_requests_total{kind="called", outcome="rejected"}[4m]))) >= 5))
                - sqrt(0.05 * (1 + clamp_min(((sum by (job) (increase(inferlat_requests_total{kind="served"}[4m])) or sum by (job) (increase(inferlat_requests_total{kind="called"}[4m]))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[4m])), 0)) - (sum by (job) (increase(inferlat_requests_total{kind="served", outcome="rejected"}[4m])) or sum by (job) (increase(inferlat_requests_total{kind="called", outcome="rejected"}[4m]))), 0)))
                > 1.86
              )
              or on (job) (
                sqrt((1 - 0.05) * ((sum by (job) (increase(inferlat_requests_total{kind="served", outcome="rejected"}[16m])) or sum by (job) (increase(inferlat_requests_total{kind="called", outcome="rejected"}[16m]))) >= 5))
                - sqrt(0.05 * (1 + clamp_min(((sum by (job) (increase(inferlat_requests_total{kind="served"}[16m])) or sum by (job) (increase(inferlat_requests_total{kind="called"}[16m]))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[16m])), 0)) - (sum by (job) (increase(inferlat_requests_total{kind="served", outcome="rejected"}[16m])) or sum by (job) (increase(inferlat_requests_total{kind="called", outcome="rejected"}[16m]))), 0)))
                > 1.86
              )
            )
          )
          or on (job) (
            (
              (sum by (job) (increase(inferlat_requests_total{kind="served", outcome="rejected"}[4m])) or sum by (job) (increase(inferlat_requests_total{kind="called", outcome="rejected"}[4m])))
              / ((sum by (job) (increase(inferlat_requests_total{kind="served"}[4m])) or sum by (job) (increase(inferlat_requests_total{kind="called"}[4m]))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[4m])), 0))
              > 0.025
            )
            and on (job) ALERTS{alertname="inferlat_shed_load", alertstate="firing"}
          )
        labels:
          severity: "ticket"
        annotations:
          summary: "The share of requests with the symptom shed is over 5%"
          description: "The share is {{ $value | humanizePercentage }}."
      - alert: inferlat_fallbacks
        expr: |
          (
            (
              (sum by (job) (increase(inferlat_class_requests_total{kind="served", class=~".*/degraded"}[2m])) or sum by (job) (increase(inferlat_class_requests_total{kind="called", class=~".*/degraded"}[2m])))
              / ((sum by (job) (increase(inferlat_requests_total{kind="served"}[2m])) or sum by (job) (increase(inferlat_requests_total{kind="called"}[2m]))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[2m])), 0))
              > 0.2
            )
            and on (job) (
              (sum by (job) (increase(inferlat_class_requests_total{kind="served", class=~".*/degraded"}[2m] offset 2m)) or sum by (job) (increase(inferlat_class_requests_total{kind="called", class=~".*/degraded"}[2m] offset 2m)))
              / ((sum by (job) (increase(inferlat_requests_total{kind="served"}[2m] offset 2m)) or sum by (job) (increase(inferlat_requests_total{kind="called"}[2m] offset 2m))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[2m] offset 2m)), 0))
              > 0.2
            )
            and on (job) (
              (
                sqrt((1 - 0.2) * ((sum by (job) (increase(inferlat_class_requests_total{kind="served", class=~".*/degraded"}[4m])) or sum by (job) (increase(inferlat_class_requests_total{kind="called", class=~".*/degraded"}[4m]))) >= 5))
                - sqrt(0.2 * (1 + clamp_min(((sum by (job) (increase(inferlat_requests_total{kind="served"}[4m])) or sum by (job) (increase(inferlat_requests_total{kind="called"}[4m]))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[4m])), 0)) - (sum by (job) (increase(inferlat_class_requests_total{kind="served", class=~".*/degraded"}[4m])) or sum by (job) (increase(inferlat_class_requests_total{kind="called", class=~".*/degraded"}[4m]))), 0)))
                > 1.86
              )
              or on (job) (
                sqrt((1 - 0.2) * ((sum by (job) (increase(inferlat_class_requests_total{kind="served", class=~".*/degraded"}[16m])) or sum by (job) (increase(inferlat_class_requests_total{kind="called", class=~".*/degraded"}[16m]))) >= 5))
                - sqrt(0.2 * (1 + clamp_min(((sum by (job) (increase(inferlat_requests_total{kind="served"}[16m])) or sum by (job) (increase(inferlat_requests_total{kind="called"}[16m]))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[16m])), 0)) - (sum by (job) (increase(inferlat_class_requests_total{kind="served", class=~".*/degraded"}[16m])) or sum by (job) (increase(inferlat_class_requests_total{kind="called", class=~".*/degraded"}[16m]))), 0)))
                > 1.86
              )
            )
          )
          or on (job) (
            (
              (sum by (job) (increase(inferlat_class_requests_total{kind="served", class=~".*/degraded"}[4m])) or sum by (job) (increase(inferlat_class_requests_total{kind="called", class=~".*/degraded"}[4m])))
              / ((sum by (job) (increase(inferlat_requests_total{kind="served"}[4m])) or sum by (job) (increase(inferlat_requests_total{kind="called"}[4m]))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[4m])), 0))
              > 0.1
            )
            and on (job) ALERTS{alertname="inferlat_fallbacks", alertstate="firing"}
          )
        labels:
          severity: "ticket"
        annotations:
          summary: "The share of requests with the symptom fallback is over 20%"
          description: "The share is {{ $value | humanizePercentage }}."
      - alert: inferlat_invalid_jump
        expr: |
          (
            (
              (sum by (job) (increase(inferlat_requests_total{kind="served", outcome="invalid"}[2m])) or sum by (job) (increase(inferlat_requests_total{kind="called", outcome="invalid"}[2m])))
              / ((sum by (job) (increase(inferlat_requests_total{kind="served"}[2m])) or sum by (job) (increase(inferlat_requests_total{kind="called"}[2m]))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[2m])), 0))
              > (0.1 + ((sum by (job) (increase(inferlat_requests_total{kind="served", outcome="invalid"}[1h] offset 4m)) or sum by (job) (increase(inferlat_requests_total{kind="called", outcome="invalid"}[1h] offset 4m)))
                / (((sum by (job) (increase(inferlat_requests_total{kind="served"}[1h] offset 4m)) or sum by (job) (increase(inferlat_requests_total{kind="called"}[1h] offset 4m))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[1h] offset 4m)), 0)) >= 20)
                or 0.2 * group by (job) (inferlat_requests_inflight{})))
            )
            and on (job) (
              (sum by (job) (increase(inferlat_requests_total{kind="served", outcome="invalid"}[2m] offset 2m)) or sum by (job) (increase(inferlat_requests_total{kind="called", outcome="invalid"}[2m] offset 2m)))
              / ((sum by (job) (increase(inferlat_requests_total{kind="served"}[2m] offset 2m)) or sum by (job) (increase(inferlat_requests_total{kind="called"}[2m] offset 2m))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[2m] offset 2m)), 0))
              > (0.1 + ((sum by (job) (increase(inferlat_requests_total{kind="served", outcome="invalid"}[1h] offset 4m)) or sum by (job) (increase(inferlat_requests_total{kind="called", outcome="invalid"}[1h] offset 4m)))
                / (((sum by (job) (increase(inferlat_requests_total{kind="served"}[1h] offset 4m)) or sum by (job) (increase(inferlat_requests_total{kind="called"}[1h] offset 4m))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[1h] offset 4m)), 0)) >= 20)
                or 0.2 * group by (job) (inferlat_requests_inflight{})))
            )
            and on (job) (
              (
                sqrt((1 - (0.1 + ((sum by (job) (increase(inferlat_requests_total{kind="served", outcome="invalid"}[1h] offset 4m)) or sum by (job) (increase(inferlat_requests_total{kind="called", outcome="invalid"}[1h] offset 4m)))
                  / (((sum by (job) (increase(inferlat_requests_total{kind="served"}[1h] offset 4m)) or sum by (job) (increase(inferlat_requests_total{kind="called"}[1h] offset 4m))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[1h] offset 4m)), 0)) >= 20)
                  or 0.2 * group by (job) (inferlat_requests_inflight{})))) * ((sum by (job) (increase(inferlat_requests_total{kind="served", outcome="invalid"}[4m])) or sum by (job) (increase(inferlat_requests_total{kind="called", outcome="invalid"}[4m]))) >= 5))
                - sqrt((0.1 + ((sum by (job) (increase(inferlat_requests_total{kind="served", outcome="invalid"}[1h] offset 4m)) or sum by (job) (increase(inferlat_requests_total{kind="called", outcome="invalid"}[1h] offset 4m)))
                  / (((sum by (job) (increase(inferlat_requests_total{kind="served"}[1h] offset 4m)) or sum by (job) (increase(inferlat_requests_total{kind="called"}[1h] offset 4m))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[1h] offset 4m)), 0)) >= 20)
                  or 0.2 * group by (job) (inferlat_requests_inflight{}))) * (1 + clamp_min(((sum by (job) (increase(inferlat_requests_total{kind="served"}[4m])) or sum by (job) (increase(inferlat_requests_total{kind="called"}[4m]))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[4m])), 0)) - (sum by (job) (increase(inferlat_requests_total{kind="served", outcome="invalid"}[4m])) or sum by (job) (increase(inferlat_requests_total{kind="called", outcome="invalid"}[4m]))), 0)))
                > 1.86
              )
              or on (job) (
                sqrt((1 - (0.1 + ((sum by (job) (increase(inferlat_requests_total{kind="served", outcome="invalid"}[1h] offset 4m)) or sum by (job) (increase(inferlat_requests_total{kind="called", outcome="invalid"}[1h] offset 4m)))
                  / (((sum by (job) (increase(inferlat_requests_total{kind="served"}[1h] offset 4m)) or sum by (job) (increase(inferlat_requests_total{kind="called"}[1h] offset 4m))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[1h] offset 4m)), 0)) >= 20)
                  or 0.2 * group by (job) (inferlat_requests_inflight{})))) * ((sum by (job) (increase(inferlat_requests_total{kind="served", outcome="invalid"}[16m])) or sum by (job) (increase(inferlat_requests_total{kind="called", outcome="invalid"}[16m]))) >= 5))
                - sqrt((0.1 + ((sum by (job) (increase(inferlat_requests_total{kind="served", outcome="invalid"}[1h] offset 4m)) or sum by (job) (increase(inferlat_requests_total{kind="called", outcome="invalid"}[1h] offset 4m)))
                  / (((sum by (job) (increase(inferlat_requests_total{kind="served"}[1h] offset 4m)) or sum by (job) (increase(inferlat_requests_total{kind="called"}[1h] offset 4m))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[1h] offset 4m)), 0)) >= 20)
                  or 0.2 * group by (job) (inferlat_requests_inflight{}))) * (1 + clamp_min(((sum by (job) (increase(inferlat_requests_total{kind="served"}[16m])) or sum by (job) (increase(inferlat_requests_total{kind="called"}[16m]))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[16m])), 0)) - (sum by (job) (increase(inferlat_requests_total{kind="served", outcome="invalid"}[16m])) or sum by (job) (increase(inferlat_requests_total{kind="called", outcome="invalid"}[16m]))), 0)))
                > 1.86
              )
            )
          )
          or on (job) (
            (
              (sum by (job) (increase(inferlat_requests_total{kind="served", outcome="invalid"}[4m])) or sum by (job) (increase(inferlat_requests_total{kind="called", outcome="invalid"}[4m])))
              / ((sum by (job) (increase(inferlat_requests_total{kind="served"}[4m])) or sum by (job) (increase(inferlat_requests_total{kind="called"}[4m]))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[4m])), 0))
              > (0.05 + ((sum by (job) (increase(inferlat_requests_total{kind="served", outcome="invalid"}[1h] offset 4m)) or sum by (job) (increase(inferlat_requests_total{kind="called", outcome="invalid"}[1h] offset 4m)))
                / (((sum by (job) (increase(inferlat_requests_total{kind="served"}[1h] offset 4m)) or sum by (job) (increase(inferlat_requests_total{kind="called"}[1h] offset 4m))) + clamp_min(sum by (job) (delta(inferlat_requests_inflight{}[1h] offset 4m)), 0)) >= 20)
                or 0.2 * group by (job) (inferlat_requests_inflight{})))
            )
            and on (job) ALERTS{alertname="inferlat_invalid_jump", alertstate="firing"}
          )
        labels:
          severity: "ticket"
        annotations:
          summary: "The share of requests with the symptom invalid is over 10% more than the usual share"
          description: "The share is {{ $value | humanizePercentage }}."
