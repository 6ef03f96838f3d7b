"""The names that `roomwise.scenarios` offers."""
# ruff: noqa: F401

from roomwise.scenarios.actions import Classified, Named, Signs
from roomwise.scenarios.agent import Agent, load
from roomwise.scenarios.compiler import compile_rules
from roomwise.scenarios.engine import Engine, play
from roomwise.scenarios.evaluation import PolicyEvaluation as Figures
from roomwise.scenarios.evaluation import evaluate
from roomwise.scenarios.language import Scenario, ScenarioError, Sensor, all_except, every_event, scenario, sensor, sync
from roomwise.scenarios.penalty import Penalty
from roomwise.scenarios.product import Finding, automaton, check
from roomwise.scenarios.product import ProductAutomaton as Automaton
from roomwise.scenarios.product import RuleCheck as Check
from roomwise.scenarios.program import Program, read_program
from roomwise.scenarios.settings import ScenarioSettings
from roomwise.scenarios.tables import CompiledRules as Rules
from roomwise.scenarios.training import TrainingOutcome as Outcome
from roomwise.scenarios.training import train
from roomwise.scenarios.world import RuledWorld
from roomwise.scenarios.wrappers import ScenarioWrapper, VectorScenarioWrapper
