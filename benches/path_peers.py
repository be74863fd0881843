"""The peers of the path benchmark. Each takes a case and a factor on its default tolerance, and returns its seconds
and a row of coefficients, with the intercept last, for each penalty."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import adelie
import numpy as np
import scipy.sparse
from sklearn.linear_model import enet_path
from timing import timed

GLMNET = """
suppressMessages({library(glmnet); library(Matrix)})
arguments <- commandArgs(TRUE)
numbers <- function(name) readBin(name, "double", file.size(name) / 8)
y <- numbers("y"); lambda <- numbers("lambda")
X <- if (file.exists("indptr")) {
  sparseMatrix(i = numbers("indices"), p = numbers("indptr"), x = numbers("X"), index1 = FALSE,
               dims = c(length(y), file.size("indptr") / 8 - 1))
} else matrix(numbers("X"), length(y))
settings <- list(X, y, family = arguments[1], alpha = as.numeric(arguments[2]), lambda = lambda, standardize = FALSE,
                 thresh = as.numeric(arguments[3]))
folds <- as.integer(arguments[4])
run <- function() {
  if (folds > 0) do.call(cv.glmnet, c(settings, nfolds = folds))$glmnet.fit else do.call(glmnet, settings)
}
times <- c()
while (length(times) < 2 || (length(times) < 20 && sum(times) < 1)) {
  start <- Sys.time(); fit <- run(); times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  if (sum(times) > 2) break
}
writeBin(c(min(times), as.vector(rbind(as.matrix(fit$beta), fit$a0))), "answer")
"""


def glmnet(case, tightening=1.0, folds=0):
    with tempfile.TemporaryDirectory() as name:
        folder, arrays = Path(name), {"y": case.y, "lambda": case.strengths}
        if scipy.sparse.issparse(case.X):
            arrays |= {"X": case.X.data, "indices": case.X.indices, "indptr": case.X.indptr}
        else:
            arrays["X"] = case.X.T
        for key, values in arrays.items():
            np.asarray(values, float).tofile(folder / key)
        (folder / "run.R").write_text(GLMNET, encoding="utf-8")
        family = {"linear": "gaussian", "logistic": "binomial"}[case.kind]
        line = [RSCRIPT, "run.R", family, case.mix, 1e-7 * tightening, folds]
        subprocess.run(list(map(str, line)), cwd=folder, check=True, capture_output=True)
        answer = np.fromfile(folder / "answer")
    return answer[0], answer[1:].reshape(-1, case.X.shape[1] + 1)


def with_adelie(case, tightening=1.0):
    family = {"linear": adelie.glm.gaussian, "logistic": adelie.glm.binomial}[case.kind]
    settings = {"alpha": case.mix, "lmda_path": case.strengths, "tol": 1e-7 * tightening, "early_exit": False}
    if case.kind == "logistic":
        settings["irls_tol"] = 1e-7 * tightening

    def run():
        X = adelie.matrix.sparse(case.X) if scipy.sparse.issparse(case.X) else case.X
        return adelie.grpnet(X, family(case.y), progress_bar=False, n_threads=1, **settings)

    seconds, state = timed(run)
    return seconds, np.c_[state.betas.toarray(), state.intercepts]


def with_scikit_learn(case, tightening=1.0):
    """Its path function has no intercept, so the data is centred first, as its estimators do."""

    def run():
        centre, level = np.asarray(case.X.mean(axis=0)).ravel(), case.y.mean()
        if scipy.sparse.issparse(case.X):
            X, extra = case.X, {"X_offset": centre, "X_scale": np.ones_like(centre)}
        else:
            X, extra = case.X - centre, {}
        settings = {"l1_ratio": case.mix, "alphas": case.strengths, "tol": 1e-4 * tightening, "copy_X": False}
        coef = enet_path(X, case.y - level, **settings, **extra)[1].T
        return np.c_[coef, level - coef @ centre]

    return timed(run)


RSCRIPT = shutil.which(os.environ.get("RSCRIPT", "Rscript"))


def of(case):
    peers = {"adelie": with_adelie}
    if RSCRIPT:
        peers["glmnet"] = glmnet
    # On sparse tables scikit-learn takes a hundred times as long as the others.
    if case.kind == "linear" and not scipy.sparse.issparse(case.X):
        peers["scikit-learn"] = with_scikit_learn
    return peers
