# Times glmnet on the problem in a folder; see foreign.py.
suppressMessages(library(glmnet))
folder <- commandArgs(TRUE)[1]
read <- function(name) {
  path <- file.path(folder, name)
  if (file.exists(path)) readBin(path, "double", file.size(path) / 8)
}
shape <- read("shape")
X <- if (is.null(read("rows"))) matrix(read("values"), shape[1]) else
  sparseMatrix(read("rows"), p = read("pointers"), x = read("values"), dims = shape, index1 = FALSE)
y <- factor(read("y"))
folds <- read("folds")
settings <- list(
  X, y, family = if (nlevels(y) > 2) "multinomial" else "binomial", lambda = read("lambdas"),
  standardize = FALSE, thresh = read("tol"), maxit = 1e8
)
best <- Inf
spent <- 0
while (spent < read("spend")) {
  start <- Sys.time()
  fit <- if (is.null(folds)) do.call(glmnet, settings) else
    do.call(cv.glmnet, c(settings, list(foldid = folds + 1)))$glmnet.fit
  seconds <- as.numeric(Sys.time() - start, units = "secs")
  best <- min(best, seconds)
  spent <- spent + seconds
}
betas <- if (is.list(fit$beta)) fit$beta else list(fit$beta)
writeBin(best, file.path(folder, "seconds"))
writeBin(unlist(lapply(betas, as.vector)), file.path(folder, "coefs"))
writeBin(as.vector(t(fit$a0)), file.path(folder, "intercepts"))
