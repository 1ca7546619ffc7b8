# The four flows on a work pool named airq. Each worker has airq-forecast installed, and the same AIRQ_ settings.
#   prefect deploy --all --prefect-file deployments/prefect.yaml
name: airq-forecast

# The code is installed, so nothing is pulled. Prefect imports from the working directory first; this one has no code.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: /

definitions:
  pool: &pool
    name: airq
    job_variables:
      env:
        DO_NOT_TRACK: "1"
        PREFECT_SERVER_ANALYTICS_ENABLED: "false"

deployments:
  - name: hourly
    entrypoint: flows.hourly.hourly
    work_pool: *pool
    schedules: [{ cron: "30 * * * *", timezone: Asia/Shanghai }]
  - name: daily
    entrypoint: flows.daily.daily
    work_pool: *pool
    schedules: [{ cron: "50 8,17 * * *", timezone: Asia/Shanghai }]
  - name: backfill
    entrypoint: flows.backfill.backfill
    work_pool: *pool
    schedules: [{ cron: "50 1 * * *", timezone: Asia/Shanghai }]
  - name: train
    entrypoint: flows.train.train
    work_pool: *pool
    schedules: [{ cron: "45 2 * * *", timezone: Asia/Shanghai }]
