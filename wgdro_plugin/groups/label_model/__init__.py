"""Private: the model of the labels, P(value | input, class) × Π P(each source's label | value).

docs/methods.md describes it. `_fit` chooses its parts, and `_model` applies them to rows.
"""
