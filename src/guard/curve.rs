//! Fits a parabola to readings over time, and says how sure the fit is.

/// How many standard errors an estimate may be off.
const MARGIN: f64 = 2.0;

/// A value, and how far the readings' scatter lets it be off.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub value: f64,
    margin: f64,
}

impl Estimate {
    pub fn least(self) -> f64 {
        self.value - self.margin
    }

    pub fn most(self) -> f64 {
        self.value + self.margin
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Curve {
    /// The mean growth in a second.
    pub pace: Estimate,
    /// By how much the pace falls in a second. It takes six readings to tell.
    pub slowing: Option<Estimate>,
}

impl Curve {
    /// Of pairs of seconds and values. It takes three.
    pub fn through(points: &[(f64, f64)]) -> Option<Self> {
        let count = Some(points.len()).filter(|count| *count >= 3)?;
        let mut values = centred(points.iter().map(|point| point.1).collect());
        let times = centred(points.iter().map(|point| point.0).collect());
        let mut bend = centred(times.iter().map(|time| -time * time / 2.0).collect());
        take_out(&times, &mut bend, count);
        Some(Self {
            pace: take_out(&times, &mut values, count - 2),
            slowing: (count >= 6).then(|| take_out(&bend, &mut values, count - 3)),
        })
    }
}

fn centred(values: Vec<f64>) -> Vec<f64> {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    values.into_iter().map(|value| value - mean).collect()
}

/// Subtracts the multiple of `shape` that fits `values` best, and gives that multiple.
fn take_out(shape: &[f64], values: &mut [f64], freedom: usize) -> Estimate {
    let product = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let value = product(shape, values) / product(shape, shape);
    for (rest, part) in values.iter_mut().zip(shape) {
        *rest -= value * part;
    }
    let variance = product(values, values) / freedom as f64 / product(shape, shape);
    // The scatter of a few readings is itself uncertain.
    let margin = MARGIN * (1.0 + 2.0 / freedom as f64) * variance.sqrt();
    Estimate { value, margin }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parabola_is_found_again_from_uneven_readings() {
        let times = [0.0, 10.0, 35.0, 40.0, 70.0, 100.0];
        let points = times.map(|time: f64| (time, 7.0 + 5.0 * time - 0.01 * time * time));
        let curve = Curve::through(&points).unwrap();
        let slowing = curve.slowing.unwrap();
        assert!((slowing.least() - 0.02).abs() < 1e-9, "{curve:?}");
        assert!((curve.pace.least()..curve.pace.most()).contains(&4.0));
        assert!(Curve::through(&points[..5]).unwrap().slowing.is_none());
        assert!(Curve::through(&points[..2]).is_none());
    }
}
