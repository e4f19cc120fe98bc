"""These simulated studies have known odds ratios and risk differences."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, softmax

INTERCEPT = -0.7
TREATMENT = 0.5  # the true log odds ratio of the treatment
SEVERITY = 1.0  # the true log odds ratio of one unit of the confounder
SEVERITY_OF_TREATED = 1.0  # the mean, where that of the untreated is 0
ROWS = 400
SMALL_ROWS = 40
STRONG_TREATMENT = 2.0  # With so few rows, this often leaves no treated patient without the event.
CLUSTER_ROWS = 30
CLUSTER_CORRELATION = 0.2  # of the latent outcomes of two rows in one cluster
GAP_SHARE = 0.4
SKEWED_SEVERITY = 0.7  # the true log odds ratio of one unit of a lognormal confounder
LEVELS = 30
ROWS_A_LEVEL = 50  # enough that no level is pooled as rare, and that few separate
SUBJECTS = 200
SUBJECT_ROWS = 5
RARE_ROWS = 25
RARE_TREATMENT = -3.0  # In most data sets, no treated patient then has the event.
# These are the intercept and the two log odds ratios of each class against the first.
CLASS_COEFFICIENTS = {"a": (0.0, 0.0, 0.0), "b": (-0.3, 0.5, 0.7), "c": (-0.2, -0.4, 0.4)}


@dataclass(frozen=True)
class Scenario:
    """A scenario draws data sets, and knows the true value for each class and term."""

    title: str
    draw: Callable[[np.random.Generator], pd.DataFrame]
    truths: dict[tuple[str, str], float]
    data_settings: dict[str, str]
    quantity: str = "odds_ratio"
    penalty: str = "auto"
    strategy: str = "softmax"


def patients(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Draw patients of whom the treated are more severely ill."""
    treated = rng.integers(0, 2, rows)
    severity = rng.normal(SEVERITY_OF_TREATED * treated)
    return pd.DataFrame({"treated": treated, "severity": severity})


def risk(treated: np.ndarray | int, severity: np.ndarray) -> np.ndarray:
    return expit(INTERCEPT + TREATMENT * treated + SEVERITY * severity)


def cohort(rng: np.random.Generator, rows: int = ROWS) -> pd.DataFrame:
    frame = patients(rng, rows)
    return frame.assign(y=rng.binomial(1, risk(frame["treated"], frame["severity"])))


def with_gaps(rng: np.random.Generator, chance_by_outcome: tuple[float, float]) -> pd.DataFrame:
    frame = cohort(rng)
    is_gap = rng.random(len(frame)) < np.take(chance_by_outcome, frame["y"])
    return frame.assign(severity=frame["severity"].mask(is_gap))


def with_offset(rng: np.random.Generator) -> pd.DataFrame:
    """Add the log-odds of an earlier model, which are higher in the severely ill."""
    frame = patients(rng, ROWS)
    offset = rng.normal((frame["severity"] - 1) / 2)
    log_odds = INTERCEPT + TREATMENT * frame["treated"] + SEVERITY * frame["severity"] + offset
    return frame.assign(earlier=offset, y=rng.binomial(1, expit(log_odds)))


def offset_with_gaps(rng: np.random.Generator) -> pd.DataFrame:
    return blanked(rng, with_offset(rng))


def blanked(
    rng: np.random.Generator, frame: pd.DataFrame, column: str = "severity"
) -> pd.DataFrame:
    """Blank some cells of one column, completely at random."""
    return frame.assign(**{column: frame[column].mask(rng.random(len(frame)) < GAP_SHARE)})


def skewed_with_gaps(rng: np.random.Generator) -> pd.DataFrame:
    frame = patients(rng, 2 * ROWS)
    frame["severity"] = np.exp(frame["severity"] - SEVERITY_OF_TREATED / 2)
    log_odds = 2 * INTERCEPT + TREATMENT * frame["treated"] + SKEWED_SEVERITY * frame["severity"]
    return blanked(rng, frame.assign(y=rng.binomial(1, expit(log_odds))))


def many_levels_with_gaps(rng: np.random.Generator) -> pd.DataFrame:
    """Let a diagnosis raise both the chance of treatment and the risk."""
    level = rng.integers(0, LEVELS, LEVELS * ROWS_A_LEVEL)
    effect = np.linspace(-1, 1, LEVELS)[level]
    treated = rng.binomial(1, expit(2 * effect))
    severity = rng.normal(size=len(level))
    y = rng.binomial(1, expit(INTERCEPT + TREATMENT * treated + SEVERITY * severity + effect))
    diagnosis = [f"diagnosis_{number}" for number in level]
    frame = pd.DataFrame({"treated": treated, "severity": severity, "diagnosis": diagnosis, "y": y})
    return blanked(rng, frame, "diagnosis")


def subjects_with_gaps(rng: np.random.Generator) -> pd.DataFrame:
    """Give each subject one severity, which is known in all of its rows or in none."""
    subjects = patients(rng, SUBJECTS)
    subject = np.arange(SUBJECTS).repeat(SUBJECT_ROWS)
    risks = risk(subjects["treated"].to_numpy(), subjects["severity"].to_numpy())
    y = correlated_outcomes(rng, risks[subject], subject)
    return blanked(rng, subjects).iloc[subject].assign(subject=subject, y=y)


def separated_with_gaps(rng: np.random.Generator) -> pd.DataFrame:
    treated = (np.arange(ROWS) < RARE_ROWS).astype(int)
    severity = rng.normal(size=ROWS)
    y = rng.binomial(1, expit(2 * INTERCEPT + RARE_TREATMENT * treated + SEVERITY * severity))
    frame = pd.DataFrame({"treated": treated, "severity": severity, "y": y})
    return blanked(rng, frame.sample(frac=1, random_state=rng))


def survey(rng: np.random.Generator) -> pd.DataFrame:
    """Sample by outcome and treatment together, so that a fit without the weights is biased."""
    population = cohort(rng, 10 * ROWS)
    weight = np.array([[20, 10], [10, 4]])[population["treated"], population["y"]]
    is_sampled = rng.random(len(population)) < 1 / weight
    return population.assign(weight=weight)[is_sampled]


def stratified_survey(rng: np.random.Generator) -> pd.DataFrame:
    """Draw two clusters from each of 15 strata, which differ in weight, severity and treatment."""
    cluster = np.arange(30).repeat(CLUSTER_ROWS)
    stratum = cluster // 2
    treated = rng.binomial(1, 0.3 + 0.03 * stratum)
    severity = rng.normal(SEVERITY_OF_TREATED * treated + (stratum - 7) / 10)
    y = correlated_outcomes(rng, risk(treated, severity), cluster)
    design = {"stratum": stratum, "psu": cluster % 2, "weight": 1.5 + stratum % 3}
    return pd.DataFrame({"treated": treated, "severity": severity, "y": y} | design)


def matched_sets(rng: np.random.Generator) -> pd.DataFrame:
    """Draw 100 sets of five, whose own risk goes with severity. The number of cases varies."""
    sets = np.arange(100).repeat(5)
    shared = rng.normal(size=100)[sets]
    frame = patients(rng, len(sets))
    frame["severity"] += shared
    logit = INTERCEPT + TREATMENT * frame["treated"] + SEVERITY * frame["severity"] - 2 * shared
    return frame.assign(set=sets, y=rng.binomial(1, expit(logit)))


def survey_with_gaps(rng: np.random.Generator) -> pd.DataFrame:
    return blanked(rng, survey(rng))


def correlated_outcomes(
    rng: np.random.Generator, risks: np.ndarray, cluster: np.ndarray
) -> np.ndarray:
    """Correlate the outcomes within each cluster by a Gaussian copula.

    Each row keeps the risk that the model gives it, so the marginal odds ratios are the true ones.
    """
    shared = np.sqrt(CLUSTER_CORRELATION) * rng.normal(size=cluster.max() + 1)[cluster]
    individual = np.sqrt(1 - CLUSTER_CORRELATION) * rng.normal(size=len(cluster))
    return (ndtr(shared + individual) < risks).astype(int)


def clustered(rng: np.random.Generator, clusters: int) -> pd.DataFrame:
    """Treat half of the clusters."""
    cluster = np.arange(clusters).repeat(CLUSTER_ROWS)
    treated = cluster % 2
    severity = rng.normal(SEVERITY_OF_TREATED * treated)
    y = correlated_outcomes(rng, risk(treated, severity), cluster)
    return pd.DataFrame({"treated": treated, "severity": severity, "site": cluster, "y": y})


def small_trial(rng: np.random.Generator) -> pd.DataFrame:
    treated = (np.arange(SMALL_ROWS) % 4 == 0).astype(int)
    severity = rng.normal(size=SMALL_ROWS)
    log_odds = STRONG_TREATMENT * treated + SEVERITY * severity
    y = rng.binomial(1, expit(log_odds))
    return pd.DataFrame({"treated": treated, "severity": severity, "y": y})


def three_classes(rng: np.random.Generator) -> pd.DataFrame:
    frame = patients(rng, ROWS)
    X = np.column_stack([np.ones(ROWS), frame])
    probabilities = softmax(X @ np.transpose(list(CLASS_COEFFICIENTS.values())), axis=1)
    positions = rng.multinomial(1, probabilities).argmax(axis=1)
    return frame.assign(y=np.take(list(CLASS_COEFFICIENTS), positions))


def graded(rng: np.random.Generator, clusters: int = 0) -> pd.DataFrame:
    """Cut a logistic outcome into four grades. With clusters, half of those are treated."""
    frame = clustered(rng, clusters) if clusters else patients(rng, ROWS)
    noise = rng.normal(size=len(frame))
    if clusters:
        shared = rng.normal(size=clusters)[frame["site"]]
        noise = np.sqrt(CLUSTER_CORRELATION) * shared + np.sqrt(1 - CLUSTER_CORRELATION) * noise
    logistic_noise = np.log(ndtr(noise) / ndtr(-noise))
    latent = TREATMENT * frame["treated"] + SEVERITY * frame["severity"] + logistic_noise
    return frame.assign(y=np.digitize(latent, [-0.5, 0.7, 2.0]))


def graded_with_gaps(rng: np.random.Generator) -> pd.DataFrame:
    """Lose the severity more often in the higher grades."""
    frame = graded(rng)
    return frame.assign(severity=frame["severity"].mask(rng.random(ROWS) < 0.1 + 0.1 * frame["y"]))


def true_odds_ratios(label: str, treatment: float, severity: float) -> dict[tuple[str, str], float]:
    return {(label, "treated"): np.exp(treatment), (label, "severity"): np.exp(severity)}


def true_risk_differences() -> dict[tuple[str, str], float]:
    """Integrate each change in risk over the population, by Gauss-Hermite quadrature."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    treated = np.array([[0], [1]])
    severity = nodes + SEVERITY_OF_TREATED * treated
    changes = {
        "treated": risk(1, severity) - risk(0, severity),
        "severity": risk(treated, severity + 1) - risk(treated, severity),
    }
    return {
        ("1", term): np.average(change, axis=1, weights=weights).mean()
        for term, change in changes.items()
    }


BINARY = {"positive": "1"}
ODDS_RATIOS = true_odds_ratios("1", TREATMENT, SEVERITY)
SAMPLED = BINARY | {"weight": "weight", "weight_kind": "sampling"}
OF_HIGHER = true_odds_ratios("higher", TREATMENT, SEVERITY)
SCENARIOS = {
    "gaps_at_random": Scenario(
        "Gaps completely at random",
        partial(with_gaps, chance_by_outcome=(0.33, 0.33)),
        ODDS_RATIOS,
        BINARY,
    ),
    "gaps_by_outcome": Scenario(
        "Gaps that depend on the outcome",
        partial(with_gaps, chance_by_outcome=(0.15, 0.5)),
        ODDS_RATIOS,
        BINARY,
    ),
    "gaps_skewed": Scenario(
        "Gaps in a skewed number",
        skewed_with_gaps,
        true_odds_ratios("1", TREATMENT, SKEWED_SEVERITY),
        BINARY,
    ),
    "gaps_30_levels": Scenario(
        "Gaps in a category of 30 levels", many_levels_with_gaps, ODDS_RATIOS, BINARY
    ),
    "gaps_of_subjects": Scenario(
        "Gaps in a subject's column", subjects_with_gaps, ODDS_RATIOS, BINARY | {"group": "subject"}
    ),
    "gaps_weighted": Scenario("Gaps with sampling weights", survey_with_gaps, ODDS_RATIOS, SAMPLED),
    "gaps_separated": Scenario(
        "Gaps beside a separated term",
        separated_with_gaps,
        true_odds_ratios("1", RARE_TREATMENT, SEVERITY),
        BINARY,
    ),
    "sampling_weights": Scenario("Sampling weights", survey, ODDS_RATIOS, SAMPLED),
    "strata": Scenario(
        "15 strata of two units",
        stratified_survey,
        ODDS_RATIOS,
        SAMPLED | {"strata": "stratum", "group": "psu"},
    ),
    "matched": Scenario("Matched sets", matched_sets, ODDS_RATIOS, BINARY | {"matched": "set"}),
    "ordinal": Scenario("Four ordered classes", graded, OF_HIGHER, {}, strategy="ordinal"),
    "ordinal_clusters": Scenario(
        "Ordered classes in 20 clusters",
        partial(graded, clusters=20),
        OF_HIGHER,
        {"group": "site"},
        strategy="ordinal",
    ),
    "ordinal_gaps": Scenario(
        "Ordered classes with gaps", graded_with_gaps, OF_HIGHER, {}, strategy="ordinal"
    ),
    "10_clusters": Scenario(
        "10 clusters", partial(clustered, clusters=10), ODDS_RATIOS, BINARY | {"group": "site"}
    ),
    "50_clusters": Scenario(
        "50 clusters", partial(clustered, clusters=50), ODDS_RATIOS, BINARY | {"group": "site"}
    ),
    "firth": Scenario(
        "Small samples, often separated",
        small_trial,
        true_odds_ratios("1", STRONG_TREATMENT, SEVERITY),
        BINARY,
    ),
    "always_firth": Scenario(
        "The same, with penalty=firth",
        small_trial,
        true_odds_ratios("1", STRONG_TREATMENT, SEVERITY),
        BINARY,
        penalty="firth",
    ),
    "offset": Scenario("An offset", with_offset, ODDS_RATIOS, BINARY | {"offset": "earlier"}),
    "offset_with_gaps": Scenario(
        "An offset, and 40% gaps", offset_with_gaps, ODDS_RATIOS, BINARY | {"offset": "earlier"}
    ),
    "three_classes": Scenario(
        "Three classes",
        three_classes,
        true_odds_ratios("b", *CLASS_COEFFICIENTS["b"][1:])
        | true_odds_ratios("c", *CLASS_COEFFICIENTS["c"][1:]),
        {},
    ),
    "risk_differences": Scenario(
        "Risk differences", cohort, true_risk_differences(), BINARY, "risk_difference"
    ),
}
