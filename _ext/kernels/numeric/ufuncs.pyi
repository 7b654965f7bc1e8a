import numpy as np

erf: np.ufunc
erfc: np.ufunc
zeta: np.ufunc
gamma_slope: np.ufunc
beta_fraction: np.ufunc
