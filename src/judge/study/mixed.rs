//! The paper's mixed model, `accuracy ~ n + (1 + n | target)`, by restricted maximum likelihood.
//!
//! As in lme4 (Bates et al., Journal of Statistical Software, 2015), the fixed effects and the residual variance
//! are profiled out, which leaves the three entries of the random effects' relative Cholesky factor.

use argmin::core::{CostFunction, Executor, State};
use argmin::solver::neldermead::NelderMead;
use serde::Serialize;

/// With fewer targets than this, their variances cannot be told from noise.
const MIN_TARGETS: usize = 3;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct SizeEffect {
    pub cells: usize,
    pub intercept: f64,
    /// The gain for ten times as many training images.
    pub slope: f64,
    pub standard_error: f64,
    pub t: f64,
    pub intercept_variance: f64,
    pub slope_variance: f64,
    pub covariance: f64,
    pub residual_variance: f64,
    pub reml_criterion: f64,
}

/// The products of the columns 1, n and accuracy with each other, for one target.
type Sums = [[f64; 3]; 3];

#[derive(Clone)]
struct Model {
    targets: Vec<Sums>,
    cells: usize,
}

/// Eliminates the first two variables. Returns the log of their determinant, and leaves the Schur complement.
fn sweep<const N: usize>(matrix: &mut [[f64; N]; N]) -> f64 {
    for pivot in 0..2 {
        for row in pivot + 1..N {
            let (factor, above) = (matrix[row][pivot] / matrix[pivot][pivot], matrix[pivot]);
            matrix[row]
                .iter_mut()
                .zip(above)
                .for_each(|(value, above)| *value -= factor * above);
        }
    }
    (matrix[0][0] * matrix[1][1]).ln()
}

impl Model {
    fn at(&self, theta: &[f64]) -> SizeEffect {
        // The two random effects and then the three columns, each as a sum of the columns.
        let basis = [
            [theta[0], theta[1], 0.0],
            [0.0, theta[2], 0.0],
            [1.0, 0.0, 0.0],
            [0.0, 1.0, 0.0],
            [0.0, 0.0, 1.0],
        ];
        let (mut whole, mut criterion) = ([[0.0; 3]; 3], 0.0);
        for sums in &self.targets {
            let product = |one: [f64; 3], other: [f64; 3]| {
                (0..9)
                    .map(|at| one[at / 3] * sums[at / 3][at % 3] * other[at % 3])
                    .sum()
            };
            let mut joint: [[f64; 5]; 5] = basis.map(|one| basis.map(|other| product(one, other)));
            (joint[0][0], joint[1][1]) = (joint[0][0] + 1.0, joint[1][1] + 1.0);
            criterion += sweep(&mut joint);
            (0..9).for_each(|at| whole[at / 3][at % 3] += joint[2 + at / 3][2 + at % 3]);
        }
        let freedom = self.cells as f64 - 2.0;
        criterion += sweep(&mut whole);
        let (slope, variance) = (whole[1][2] / whole[1][1], whole[2][2] / freedom);
        let standard_error = (variance / whole[1][1]).sqrt();
        SizeEffect {
            cells: self.cells,
            intercept: (whole[0][2] - whole[0][1] * slope) / whole[0][0],
            slope,
            standard_error,
            t: slope / standard_error,
            intercept_variance: variance * theta[0] * theta[0],
            slope_variance: variance * (theta[1] * theta[1] + theta[2] * theta[2]),
            covariance: variance * theta[0] * theta[1],
            residual_variance: variance,
            reml_criterion: criterion + freedom * (1.0 + (std::f64::consts::TAU * variance).ln()),
        }
    }
}

impl CostFunction for Model {
    type Param = Vec<f64>;
    type Output = f64;

    fn cost(&self, theta: &Vec<f64>) -> Result<f64, argmin::core::Error> {
        Ok(Some(self.at(theta).reml_criterion)
            .filter(|criterion| criterion.is_finite())
            .unwrap_or(f64::MAX))
    }
}

/// Each target's cells, as n and accuracy. `None` where the data cannot settle the model.
pub fn fit(targets: &[Vec<[f64; 2]>]) -> Option<SizeEffect> {
    let cells = targets.iter().map(Vec::len).sum();
    // Centring n makes the search better conditioned, and changes nothing else.
    let centre = targets.iter().flatten().map(|[n, _]| n).sum::<f64>() / cells as f64;
    let varies = |cells: &Vec<[f64; 2]>| {
        cells
            .iter()
            .any(|cell| (cell[0] - cells[0][0]).abs() > 0.01)
    };
    if targets.len() < MIN_TARGETS || cells <= 2 * targets.len() || !targets.iter().any(varies) {
        return None;
    }
    let sums = |cells: &Vec<[f64; 2]>| {
        let columns = cells
            .iter()
            .map(|&[n, accuracy]| [1.0, n - centre, accuracy]);
        [0, 1, 2].map(|one| {
            [0, 1, 2].map(|other| columns.clone().map(|cell| cell[one] * cell[other]).sum())
        })
    };
    let model = Model {
        targets: targets.iter().map(sums).collect(),
        cells,
    };
    // A simplex can collapse short of the optimum, so it starts afresh from where it stopped.
    let theta = [0.5, 0.1, 0.01]
        .into_iter()
        .try_fold(vec![1.0, 0.0, 1.0], |start, step| {
            let corner = |axis| {
                (0..3)
                    .map(|index| start[index] + if index == axis { step } else { 0.0 })
                    .collect()
            };
            let solver = NelderMead::new((0..4).map(corner).collect())
                .with_sd_tolerance(1e-13)
                .ok()?;
            let found = Executor::new(model.clone(), solver)
                .configure(|state| state.max_iters(1000))
                .run()
                .ok()?;
            found.state().get_best_param().cloned()
        })?;
    let found = model.at(&theta);
    let covariance = found.covariance - centre * found.slope_variance;
    let effect = SizeEffect {
        intercept: found.intercept - centre * found.slope,
        intercept_variance: found.intercept_variance - centre * (found.covariance + covariance),
        covariance,
        ..found
    };
    (effect.t.is_finite() && effect.residual_variance > 1e-10).then_some(effect)
}
