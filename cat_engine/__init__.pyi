"""The public names, by topic. `docs/write_api.py` writes the manual's page from this list."""

# ruff: noqa: I001

from .version import __version__ as __version__

# Banks and answers
from .api.banks import load_bank as load_bank
from .api.banks import save_bank as save_bank
from .api.banks import check_bank as check_bank
from .api.banks import Findings as Findings
from .bank.review import Finding as Finding
from .bank import Bank as Bank
from .bank import Item as Item
from .bank import Responses as Responses
from .irt import Parameters as Parameters
from .irt import ItemModel as ItemModel
from .irt import Graded as Graded
from .irt import PartialCredit as PartialCredit
from .irt import StepUncertainty as StepUncertainty
from .irt import Prior as Prior
from .irt import Uncertainty as Uncertainty
from .api.responses import load_responses as load_responses
from .formats.responses.rules import Reading as Reading

# Giving a test
from .api.designs import AdaptiveTest as AdaptiveTest
from .api.designs import load_design as load_design
from .adaptive.design import Design as Design
from .scoring.settings import ScaleSettings as ScaleSettings
from .scoring.settings import Level as Level
from .adaptive.panels import Panel as Panel
from .adaptive.panels import Module as Module
from .adaptive.assessment import Assessment as Assessment
from .adaptive.session import Session as Session
from .adaptive.transitions import Stage as Stage
from .adaptive.session import Status as Status
from .adaptive.result import Result as Result
from .adaptive.result import Score as Score
from .adaptive.result import SectionScore as SectionScore
from .adaptive.result import CompositeScore as CompositeScore
from .adaptive.result import Subscore as Subscore
from .adaptive.result import Decision as Decision

# Events
from .adaptive.events import Shown as Shown
from .adaptive.events import Marked as Marked
from .adaptive.events import Flagged as Flagged
from .adaptive.events import Outcome as Outcome
from .adaptive.events import Answered as Answered
from .adaptive.events import Omitted as Omitted
from .adaptive.events import TimedOut as TimedOut
from .adaptive.events import Declined as Declined
from .adaptive.events import Withdrawn as Withdrawn
from .adaptive.events import NotReached as NotReached
from .adaptive.events import Closed as Closed
from .adaptive.events import Paused as Paused
from .adaptive.events import Unpaused as Unpaused
from .adaptive.events import TimeRestored as TimeRestored
from .adaptive.events import Finished as Finished
from .adaptive.events import Rescored as Rescored

# Stored sessions
from .api.sessions import open_store as open_store
from .api.sessions import list_sessions as list_sessions
from .api.sessions import export_scores as export_scores
from .api.sessions import export_responses as export_responses
from .api.sessions import rescore_sessions as rescore_sessions
from .api.gradebook import gradebook as gradebook
from .api.gradebook import Gradebook as Gradebook
from .store import Store as Store
from .store import Summary as Summary

# Operating
from .api.invitations import invite as invite
from .api.invitations import Invited as Invited
from .api.operating import withdraw_items as withdraw_items
from .api.operating import reinstate_items as reinstate_items
from .api.operating import list_withdrawn as list_withdrawn
from .api.operating import Amended as Amended
from .api.operating import Withdrawal as Withdrawal
from .api.operating import publish_test as publish_test
from .api.operating import offered_test as offered_test
from .api.operating import retire_test as retire_test
from .api.operating import list_tests as list_tests
from .api.operating import Version as Version
from .api.operating import page_of_sessions as page_of_sessions
from .api.operating import Page as Page
from .api.operating import Listed as Listed
from .api.operating import watch_sessions as watch_sessions
from .api.operating import Active as Active
from .api.operating import erase_sessions as erase_sessions
from .api.operating import Erased as Erased
from .api.operating import back_up as back_up
from .api.exposure import real_exposure as real_exposure
from .api.exposure import RealExposure as RealExposure

# Rules of your own
from .adaptive.rules.base import Selector as Selector
from .adaptive.rules.base import Exposure as Exposure
from .adaptive.rules.base import StopRule as StopRule
from .adaptive.rules.base import register as register
from .adaptive.step import Step as Step

# Scoring and forms
from .api.scoring import score as score
from .scoring.scores import Scores as Scores
from .api.assembly import assemble as assemble
from .api.assembly import Assembly as Assembly
from .api.assembly import RecipeSettings as RecipeSettings
from .api.panels import assemble_panels as assemble_panels
from .api.panels import PanelAssembly as PanelAssembly
from .simulation.panels import PanelRecipe as PanelRecipe
from .forms import Form as Form
from .forms import FormScorer as FormScorer

# Studies
from .api.simulation import simulate as simulate
from .api.simulation import Simulation as Simulation
from .api.comparison import compare as compare
from .api.studies import load_study as load_study
from .api.comparison import Comparison as Comparison
from .api.studies import StudyChanges as StudyChanges
from .api.designing import find_design as find_design
from .api.designing import DesignSearch as DesignSearch
from .simulation.needs import Check as Check
from .simulation.gaps import Gap as Gap
from .simulation.study import Study as Study
from .simulation.examinees import Population as Population
from .simulation.truth import Truth as Truth
from .simulation.performance import Performance as Performance
from .simulation.performance import Condition as Condition

# Building a bank
from .api.calibration import calibrate as calibrate
from .api.calibration import diagnose as diagnose
from .api.calibration import Calibration as Calibration
from .calibration.diagnostics.decisions import DecisionQuality as DecisionQuality
from .calibration import Priors as Priors
from .api.improving import improve as improve
from .api.improving import Improvement as Improvement
from .bank.ratings import provisional_bank as provisional_bank
from .api.linking import link as link
from .api.linking import Linking as Linking
from .api.dimensions import dimensions as dimensions
from .api.dimensions import Dimensions as Dimensions
from .api.norms import norm as norm
from .api.norms import load_norms as load_norms
from .api.norms import Norming as Norming
from .scoring.norms import Norms as Norms

# Errors
from .errors import InputError as InputError
from .errors import SessionError as SessionError
from .store import StoreError as StoreError
