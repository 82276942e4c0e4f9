site_name: paddle-zoo
use_directory_urls: false  # so that the pages also open from the disk; only the search needs a server
extra_css: [site.css]
strict: true
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn
theme:
  name: material
  font: false  # no request to a font server
  features: [navigation.tabs, navigation.top, content.code.copy, search.highlight]
plugins:
  - search:
      separator: '[\s\-,:/=()`\u3000-\u303f\uff00-\uffef]+|\.(?!\w)'  # a key such as train.amp is one word
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
nav:
  - Getting started:
      - Overview: index.md
      - getting-started/install.md
      - getting-started/quickstart.md
      - getting-started/quickstart.zh-CN.md
      - getting-started/migration.md
  - Tasks:
      - Images:
          - tasks/classification.md
          - tasks/classification-data.md
          - tasks/segmentation.md
          - tasks/detection.md
          - tasks/detection-data.md
          - tasks/image-translation.md
      - Video and time series:
          - tasks/action-localisation.md
          - tasks/porting-features.md
          - tasks/porting-features.zh-CN.md
          - tasks/extracting.md
          - tasks/scoring-actions.md
          - tasks/time-series.md
      - Text:
          - tasks/language-models.md
          - tasks/translation.md
          - tasks/text-classification.md
          - tasks/pretraining.md
          - tasks/matching.md
  - Guides:
      - guides/training.md
      - guides/checking.md
      - guides/weights.md
      - guides/fine-tuning.md
      - guides/comparing.md
      - guides/memory.md
      - guides/accelerators.md
      - guides/distributed.md
      - guides/speed.md
      - guides/benchmarking.md
      - guides/export.md
      - guides/extending.md
      - guides/faults.md
  - Reference:
      - reference/commands.md
      - Settings:
          - All tasks: reference/settings.md
          - classification: reference/settings/classification.md
          - segmentation: reference/settings/segmentation.md
          - detection: reference/settings/detection.md
          - image_translation: reference/settings/image_translation.md
          - localisation: reference/settings/localisation.md
          - language: reference/settings/language.md
          - series: reference/settings/series.md
          - translation: reference/settings/translation.md
          - text_classification: reference/settings/text_classification.md
          - pretraining: reference/settings/pretraining.md
          - matching: reference/settings/matching.md
      - reference/python.md
      - reference/contracts.md
      - reference/errors.md
      - reference/runs.md
      - reference/results.md
      - reference/benchmarks.md
      - reference/recipes.md
      - reference/public-interface.md
      - reference/architecture.md
      - reference/contributing.md
