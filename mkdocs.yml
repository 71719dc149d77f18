site_name: fastkm
site_description: Fast, exact and reproducible k-means for CPUs
site_dir: build/site
use_directory_urls: false # Links also work when the pages are opened as files.
strict: true
hooks: [tools/mkdocs_hooks.py]
watch: [src/fastkm, CHANGELOG.md]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # The default fonts are loaded from the network.
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            allow_inspection: false # Read the source only, so that no build is needed.
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
            filters:
              - "!^_"
              # Methods that only fastkm itself calls.
              - "!^(encode_rows|preprocess|check_readable|prefetch_chunks|concatenate_.*)$"
            inherited_members: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_overloads: false
            show_root_heading: true
            show_source: false
            show_symbol_type_toc: true

nav:
  - Start here:
      - Overview: index.md
      - Getting started: getting-started.md
      - "Tutorial: segment a table": tutorial.md
      - Installing: installing.md
      - Migrating:
          - Coming from scikit-learn: from-scikit-learn.md
          - Coming from faiss: from-faiss.md
          - Coming from R: from-r.md
  - Guides:
      - Fit and predict:
          - Input data: input-data.md
          - Standardizing columns: standardizing.md
          - Missing values: missing-values.md
          - Controlling the fit: fitting.md
          - Distances and algorithms: variants.md
          - Limiting cluster sizes: size-limits.md
          - Clustering one column: one-column.md
          - Predicting: predicting.md
          - The model file: model-file.md
          - Exporting to ONNX: onnx.md
      - Analyze a table:
          - Choosing k: choosing-k.md
          - Preprocessing: preprocessing.md
          - Profiles and reports: reports.md
          - Plots: plots.md
      - Work with large data:
          - Thousands of clusters: large-k.md
          - Many small fits: many-fits.md
          - Data larger than memory: scaling.md
          - Clustering on Dask: dask.md
          - Checkpoints: checkpoints.md
          - Mini-batch k-means: mini-batches.md
          - Running batch jobs: batch-jobs.md
          - Calling fastkm from Cython: cython.md
  - Command line:
      - The command line: command-line.md
      - Input files: input-files.md
  - API reference:
      - Index: api.md
      - Fit functions: reference/functions.md
      - Estimators: reference/estimators.md
      - Streams and Dask: reference/streams.md
      - Choosing k and scoring: reference/selection.md
      - Tables and profiles: reference/tables.md
      - Scaling and saved models: reference/models.md
      - Plots: reference/plot.md
      - Configuration: reference/configuration.md
      - Validity indices: validity-indices.md
  - Performance: performance.md
  - Changelog: changelog.md
  - Internals:
      - Architecture: internals/architecture.md
      - Why the results are exact: internals/exactness.md
      - Development: internals/development.md
