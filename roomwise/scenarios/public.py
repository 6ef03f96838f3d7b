"""The names that `roomwise.scenarios` offers."""
# ruff: noqa: F401

from roomwise.scenarios.compiler.product import Finding, automaton, check
from roomwise.scenarios.compiler.product import ProductAutomaton as Automaton
from roomwise.scenarios.compiler.product import RuleCheck as Check
from roomwise.scenarios.compiler.tables import CompiledRules as Rules
from roomwise.scenarios.compiler.tables import compile_rules
from roomwise.scenarios.language.program import Classified, Named, Program, Signs, read_program
from roomwise.scenarios.language.scenario import (
    Scenario,
    ScenarioError,
    Sensor,
    all_except,
    every_event,
    scenario,
    sensor,
    sync,
)
from roomwise.scenarios.runtime.engine import Engine, play
from roomwise.scenarios.runtime.referee import Penalty
from roomwise.scenarios.runtime.world import RuledWorld
from roomwise.scenarios.runtime.wrappers import ScenarioWrapper, VectorScenarioWrapper
from roomwise.scenarios.settings import ScenarioSettings
from roomwise.scenarios.training.agent import Agent, load
from roomwise.scenarios.training.train import PolicyEvaluation as Figures
from roomwise.scenarios.training.train import TrainingOutcome as Outcome
from roomwise.scenarios.training.train import evaluate, train
