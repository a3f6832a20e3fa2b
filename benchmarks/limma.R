# What `assayproc compare` does, in limma. tests/study/test_limma.py compares the numbers.
# Rscript limma.R MATRIX SHEET GROUP BASELINE COVARIATES OUT.csv [FIGURES.pdf]
# MATRIX has samples in rows. COVARIATES is the start of a formula, such as "patient" or "1".
library(limma)
arguments <- commandArgs(trailingOnly = TRUE)
header <- scan(arguments[1], "", sep = ",", nlines = 1, quiet = TRUE)
cells <- scan(arguments[1], c("", as.list(numeric(length(header) - 1))),
              sep = ",", skip = 1, quiet = TRUE)  # several times faster than read.csv
values <- do.call(rbind, cells[-1])
dimnames(values) <- list(header[-1], cells[[1]])
sheet <- read.csv(arguments[2])
formula <- as.formula(paste("~", arguments[5], "+ tested"))
sheet$tested <- relevel(factor(sheet[[arguments[3]]]), arguments[4])
sheet <- sheet[complete.cases(sheet[all.vars(formula)]), ]
values <- values[, sheet$sample]
if ("specimen" %in% names(sheet)) {
  values <- avearrays(values, sheet$specimen)
  sheet <- sheet[!duplicated(sheet$specimen), ]
}
design <- model.matrix(formula, sheet)
fit <- eBayes(lmFit(values, design))
table <- topTable(fit, ncol(design), number = Inf, confint = TRUE)
write.csv(table, arguments[6])
if (length(arguments) > 6) {
  pdf(arguments[7])
  volcanoplot(fit, ncol(design), highlight = 12, names = rownames(values))
  heatmap(values[head(rownames(table), 40), ])
  plot(prcomp(t(values), rank. = 2)$x, col = sheet$tested)
  heatmap(cor(values), symm = TRUE, useRaster = TRUE, distfun = function(r) as.dist(1 - r))
  for (gene in head(rownames(table), 6)) boxplot(split(values[gene, ], sheet$tested), main = gene)
}
