"""The formulations and kernels that tests are parametrised over."""

from jaxsmo import CSVC, SVR, NuSVC, NuSVR, OneClass, Polynomial

QUADRATIC_KERNEL = Polynomial(degree=2, gamma=1.0, coef0=1.0)
FORMULATIONS = [
    CSVC(3.0),
    NuSVC(0.4),
    SVR(2.0, 0.2),
    NuSVR(2.0, 0.4),
    OneClass(0.3),
]


def get_type_name(settings):
    return type(settings).__name__


SQUARED_HINGE = CSVC(2.0, "squared_hinge", "regularised")
LINEAR_VARIANTS = [
    SQUARED_HINGE,
    CSVC(2.0, "squared_hinge"),
    CSVC(2.0, bias="none"),
    SVR(2.0, 0.2, bias="regularised"),
    SVR(2.0, 0.2, "squared_epsilon_insensitive", "none"),
]
