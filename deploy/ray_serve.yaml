# From the repository's root: serve run deploy/ray_serve.yaml
# Every node needs `godwit` on its PATH, and this folder, unless a runtime_env carries it there.

http_options:
  host: 127.0.0.1 # Set GODWIT_API_KEY on the nodes before this is 0.0.0.0.
  port: 8000

applications:
  - name: godwit
    route_prefix: /
    import_path: deploy.ray_serve:application
    args:
      flags: [-m, rwkv7-g1-1.5b, --max-batch, 256, --shared-cache, "redis://127.0.0.1:6379"]
    deployments:
      - name: godwit
        # One GPU for each replica. For groups of processors instead: {num_cpus: 16}
        ray_actor_options: { num_gpus: 1, num_cpus: 4 }
        max_ongoing_requests: 256 # As --max-batch, so that no call queues behind a full replica.
        graceful_shutdown_timeout_s: 60
        autoscaling_config:
          min_replicas: 1
          max_replicas: 8
          target_ongoing_requests: 192
          upscale_delay_s: 10
          downscale_delay_s: 300
