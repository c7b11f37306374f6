load_from:
  - python_module: media_assets.definitions
