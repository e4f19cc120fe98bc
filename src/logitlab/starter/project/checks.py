"""Write your own checks here. They run before training, after the checks of logitlab.

Each public function takes the `study` and yields findings. Its name is the name of the check, in
`checks.json` and in `checks.accept`. Start the name of a helper function with an underscore.

To try this example, copy it below this text:

    from logitlab.checks.finding import Finding


    def mostly_empty(study):
        missing_share = study.table.features.isna().mean()
        columns = list(missing_share.index[missing_share > 0.5])
        if columns:
            remedy = f"Set {study.excluding(columns)}."
            yield Finding("warning", f"Mostly empty: {', '.join(columns)}.", remedy, columns)
        else:
            yield Finding("ok", "No column is mostly empty.")

A finding of severity "error" stops the run. docs/checks.md says what else `study` offers.
"""
