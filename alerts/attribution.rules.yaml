# Whose each subject is, and where it runs.
#
# Each alert on a subject is two rules. The first records its condition, as alert:stalewatch_NAME:condition.
# The second adds the labels below to that, and fires without them where they are not known.
groups:
  - name: stalewatch-attribution
    rules:
      # Exactly one series for each subject, even if its replicas disagree. A target's label team is the
      # default: where there is one, Prometheus renames the subject's own to exported_team. A sidecar with
      # no team takes the one that a standalone instance has for its workload, since its alerts stand for both.
      # The last answer is kept while nothing is scraped, since an alert whose labels change starts afresh.
      - record: subject:stalewatch_owner:info
        expr: |
          group by (cluster, namespace, subject, team, workload_namespace) (
            topk by (cluster, namespace, subject) (1,
              label_replace(stalewatch_subject_info{exported_team!=""}, "team", "$1", "exported_team", "(.+)")
              or on (cluster, namespace, subject) stalewatch_subject_info{team!=""}
              or on (cluster, namespace, subject) (
                stalewatch_subject_info * on (cluster, subject, workload_namespace) group_left (team)
                topk by (cluster, subject, workload_namespace) (1,
                  label_replace(stalewatch_subject_info{team!="", workload_namespace!=""}, "team", "$1", "exported_team", "(.+)")
                )
              )
              or on (cluster, namespace, subject) stalewatch_subject_info
              or on (cluster, namespace, subject) stalewatch_verdict{team!=""}
              or on (cluster, namespace, subject) (
                subject:stalewatch_owner:info and on (cluster, namespace, subject) last_over_time(stalewatch_subject_info[7h])
              )
            )
          )
