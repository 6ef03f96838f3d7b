"""Storm's answers to any query, as an oracle for goals and exported models."""

import numpy as np

from synthesis.mdp import storm
from synthesis.mdp.models import MarkovModel


def check(matrix, first, labels, query):
    """Each state's answer, on a labelled stochastic matrix."""
    MarkovModel(matrix, np.zeros(matrix.shape[0]), first).check()
    result = storm._model_check(storm._build(matrix, first, labels), query, storm._environment())
    return np.array(result.get_finite_value_vector())


def check_file(path, query):
    """The initial state's answer, on a DRN file or, with any other ending, a PRISM file."""
    stormpy = storm._stormpy()
    if path.suffix == ".drn":
        model = stormpy.build_model_from_drn(str(path))
    else:
        model = stormpy.build_model(stormpy.parse_prism_program(str(path)))
    return float(storm._model_check(model, query, storm._environment()).get_value(model.initial_states[0]))
