defaults:
  - submitit_slurm

name: dentseg
gres: gpu:1
cpus_per_task: 6
mem_gb: 24
timeout_min: 240
max_num_timeout: 20    # a job that runs out of time is queued again, and resumes
