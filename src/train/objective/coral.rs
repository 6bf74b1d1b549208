//! Deep CORAL (Sun and Saenko, 2016) as DomainBed has it: the mean, over pairs of sources, of the mean squared
//! difference of their features' means, plus that of their covariances.

use candle_core::{Device, Result, Tensor};

use super::{Batch, Method, feature_matrix, pass_back};
use crate::model::Midway;
use crate::random::Stream;

pub struct Coral {
    pub gamma: f64,
}

impl Method for Coral {
    fn steer(&mut self, batch: &Batch, midway: &mut Midway, _: &mut Stream) -> Result<()> {
        // One image has no covariance.
        let groups: Vec<_> = batch.groups().into_iter().map(|(_, rows)| rows).filter(|rows| rows.len() > 1).collect();
        let (features, count, images) = (feature_matrix(midway)?, groups.len(), batch.domains.len());
        if count < 2 {
            return Ok(());
        }
        let members = |weight: fn(f32) -> f32| {
            let values = groups.iter().flat_map(|rows| {
                (0..images).map(move |row| f32::from(rows.contains(&row)) * weight(rows.len() as f32))
            });
            Tensor::from_iter(values, &Device::Cpu)?.reshape((count, images))
        };
        let means = members(f32::recip)?.matmul(&features)?;
        let centred = (features.as_tensor() - members(|_| 1.0)?.t()?.matmul(&means)?)?;
        // Two covariances' inner product comes from the images' inner products, so no covariance is ever formed.
        let unbiased = members(|len| (len - 1.0).recip())?;
        let covariances = unbiased.matmul(&centred.matmul(&centred.t()?)?.sqr()?)?.matmul(&unbiased.t()?)?;
        let width = features.dim(1)? as f64;
        let products = ((means.matmul(&means.t()?)? / width)? + (covariances / (width * width))?)?;
        // The sum of squared distances over pairs is K times the trace, less the sum of all the products.
        let pairs = (count * (count - 1) / 2) as f64;
        let weights = ((Tensor::eye(count, features.dtype(), &Device::Cpu)? * count as f64)? - 1.0)?;
        pass_back(&((products * weights)?.sum_all()? * (self.gamma / pairs))?, &features, midway).map(drop)
    }
}
