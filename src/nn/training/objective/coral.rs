//! Deep CORAL (Sun and Saenko, 2016) as DomainBed has it: the mean, over pairs of sources, of the mean squared
//! difference of their features' means, plus that of their covariances.
//!
//! No covariance is ever formed. With K sources, a sum of squared distances over pairs is the sum of all inner
//! products, each weighed by K - 1 within a source and by -1 between two. Those inner products follow from the
//! images' own. So for features `X`, and the same centred on their sources' means `Y = C X`, the loss is
//!
//! ```text
//! sum(A * X X') + sum(Q * (Y Y')^2),  with the gradient  2 A X + 4 (Q * Y Y') Y
//! ```
//!
//! where `*` and `^2` go element by element. `A`, `C` and `Q` depend only on which source each image is from.
//! The second term needs no centring on its way back, since `Q * Y Y'` already sums to zero over each source.

use super::{Allocator, Batch, LAYER, Method};
use crate::engine::{Backend, Matmul, Matrix, Multiply, Program, Span};
use crate::nn::model::Midway;
use crate::util::error::Result;
use crate::util::random::Stream;

/// The buffers of the penalty. It learns nothing of its own.
pub struct Coral {
    /// The penalty's strength.
    gamma: f64,
    features: usize,
    // Image by image, written by the host for each step: C, 2 A and 4 Q.
    centring: Span,
    mean_weights: Span,
    covariance_weights: Span,
    /// Y.
    centred: Span,
    /// Y Y'.
    products: Span,
}

impl Coral {
    /// Allocates its buffers.
    pub fn new(allocator: &mut Allocator, gamma: f64) -> Result<Self> {
        let pairs = allocator.capacity * allocator.capacity;
        Ok(Self {
            gamma,
            features: allocator.features,
            centring: allocator.floats(pairs)?,
            mean_weights: allocator.floats(pairs)?,
            covariance_weights: allocator.floats(pairs)?,
            centred: allocator.floats(allocator.capacity * allocator.features)?,
            products: allocator.floats(pairs)?,
        })
    }
}

impl Method for Coral {
    fn feed(&self, backend: &mut dyn Backend, batch: &Batch, _: &mut Stream) -> Result<()> {
        let images = batch.domains.len();
        // One image has no covariance.
        let mut sources = batch.groups();
        sources.retain(|source| source.rows.len() > 1);
        let count = sources.len() as f64;
        let scale = self.gamma / (count * (count - 1.0) / 2.0).max(1.0);
        let width = self.features as f64;

        let mut centring = vec![0.0; images * images];
        let mut mean_weights = centring.clone();
        let mut covariance_weights = centring.clone();
        for one in &sources {
            for other in &sources {
                let rows = &one.rows;
                let columns = &other.rows;
                let is_same = one.domain == other.domain;
                let weight = scale * if is_same { count - 1.0 } else { -1.0 };
                let of_means = 2.0 * weight / (rows.len() * columns.len()) as f64 / width;
                let of_covariances = 4.0 * weight
                    / ((rows.len() - 1) * (columns.len() - 1)) as f64
                    / (width * width);
                for &row in rows {
                    for &column in columns {
                        let place = row * images + column;
                        mean_weights[place] = of_means as f32;
                        covariance_weights[place] = of_covariances as f32;
                        if is_same {
                            centring[place] =
                                f32::from(row == column) - (rows.len() as f32).recip();
                        }
                    }
                }
            }
        }
        backend.write(self.centring.first(centring.len()), &centring)?;
        backend.write(self.mean_weights.first(centring.len()), &mean_weights)?;
        backend.write(
            self.covariance_weights.first(centring.len()),
            &covariance_weights,
        )
    }

    fn compile(&self, program: &mut Program, midway: Midway) {
        let Midway {
            batch,
            features,
            feature_gradient,
            ..
        } = midway;
        let pairs = batch * batch;
        let centred = self.centred.first(features.len);
        let products = self.products.first(pairs);
        let combine_rows = |weights: Span, rows: Span, output: Span| {
            Matmul::new(
                [batch, batch, self.features],
                Matrix::plain(weights.first(pairs)),
                Matrix::plain(rows),
                output,
            )
        };
        program.push(LAYER, combine_rows(self.centring, features, centred));
        let shape = [batch, self.features, batch];
        program.push(
            LAYER,
            Matmul::new(
                shape,
                Matrix::plain(centred),
                Matrix::transposed(centred),
                products,
            ),
        );
        program.push(
            LAYER,
            Multiply {
                factors: self.covariance_weights.first(pairs),
                output: products,
            },
        );
        program.push(
            LAYER,
            combine_rows(self.mean_weights, features, feature_gradient),
        );
        program.push(
            LAYER,
            combine_rows(products, centred, feature_gradient).accumulating(),
        );
    }
}
