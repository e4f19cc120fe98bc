# Each stage lists its inputs, its own code and the settings that it reads.
# build/shared_code.md5 stands for the rest of the code, so that an edit there reruns the stages too.
# Settings are edited in conf/. The setup stage composes them into params.yaml.
# Stages of your own go in src/project/dvc.yaml. Those that write to generated/ run before prepare.
stages:
  setup:
    desc: Compose conf/, bring data/ in step with data.dvc, and hash the selected files and the shared code.
    cmd: python src/stage.py setup
    always_changed: true
    outs:
      - params.yaml: {cache: false, persist: true}
      - build/data.stamp: {cache: false}
      - build/source.md5: {cache: false}
      - build/features.md5: {cache: false}
      - build/shared_code.md5: {cache: false}

  prepare:
    desc: Read the data file into a typed table, and group its rows for subgroups and Table 1.
    cmd: python src/stage.py prepare
    deps:
      [data, generated, build/source.md5, build/features.md5,
       src/logitlab/data, build/shared_code.md5]
    params:
      [data, features.missing, features.derived, features.file, features.min_level_rows, compute, evaluation,
       report.table_one_by]
    outs: [build/prepare, build/group]

  check:
    desc: Check the model's assumptions.
    cmd: python src/stage.py check
    deps:
      [build/prepare,
       src/logitlab/checks, src/logitlab/analysis, src/logitlab/model, src/project, build/shared_code.md5]
    params: [features, checks, strategy, seed, inference.errors]
    outs: [build/check]

  train:
    desc: Estimate odds ratios, settle the penalty, fit all rows, compare with scikit-learn, and validate.
    cmd: python src/stage.py train
    deps:
      [build/prepare, build/check,
       src/logitlab/features, src/logitlab/model, src/logitlab/analysis, build/shared_code.md5]
    params:
      [features, scorecard, strategy, seed, optimizer, compute, penalty, validation, inference, report.per,
       report.purpose]
    outs: [build/train]

  report:
    desc: Score the predictions and write results/.
    cmd: python src/stage.py report
    deps:
      [generated, build/source.md5, build/prepare, build/group, build/check, build/train,
       src/logitlab/report, src/logitlab/analysis, src/logitlab/model, build/shared_code.md5]
    params:
      [features, scorecard, strategy, seed, optimizer, compute, data, penalty, validation, inference, decision,
       evaluation, checks, report]
    # Without `persist`, DVC would delete the last good results before a run that may fail.
    outs:
      - results/model.json: {persist: true}
      - results/coefficients.csv: {persist: true}
      - results/effects.csv: {persist: true}
      - results/scorecard.csv: {persist: true}
      - results/odds_ratios.csv: {persist: true}
      - results/odds_ratios_within.csv: {persist: true}
      - results/tests.csv: {persist: true}
      - results/table_one.csv: {persist: true}
      - results/selection.csv: {persist: true}
      - results/checks.json: {persist: true}
      - results/metrics.json: {persist: true}
      - results/subgroups.csv: {persist: true}
      - results/gains.csv: {persist: true}
      - results/thresholds.csv: {persist: true}
      - results/confusion.csv: {persist: true}
      - results/calibration.csv: {persist: true}
      - results/decision_curve.csv: {persist: true}
      - results/curves.csv: {persist: true}
      - results/report.html: {persist: true}
      - results/run.json: {persist: true}
      - headline_metrics.json: {cache: false, persist: true}

  track:
    desc: Log the results to MLflow, unless the store has them already.
    cmd: python src/stage.py track
    always_changed: true
    deps: [results/run.json]

# Git tracks these few scores, so that a pull request shows them. results/metrics.json has all.
metrics: [headline_metrics.json]

plots:
  - log-loss:
      x: step
      y: {results/curves.csv: [train_log_loss, val_log_loss]}
      y_label: log-loss
