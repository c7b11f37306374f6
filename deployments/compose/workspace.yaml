load_from:
  - grpc_server:
      location_name: media
      host: { env: CODE_HOST }
      port: { env: CODE_PORT }
