//! A summary as the cache keeps it: as compressed JSON. A tree of JSON takes ten times the memory of
//! its text, and most of the text is the same in all objects of a kind.

use std::collections::HashMap;
use std::sync::Arc;

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};
use parking_lot::Mutex;

use super::summary::{Body, Summary};
use crate::object::Kind;

const MAX_SAMPLE_BYTES: usize = 8 << 10;
/// After this many texts that did not shrink to a third, the last becomes its kind's sample. A
/// sample lives as long as a summary that refers to it, so this also limits what old ones cost.
const MISFITS_FOR_NEW_SAMPLE: u32 = 32;

/// An earlier text of the same kind, which a compressed one may quote.
type Sample = Arc<Box<[u8]>>;

#[derive(Clone)]
pub enum Packed {
    Whole(Arc<Summary>),
    Compressed(Arc<[u8]>, Sample),
}

/// For each kind, its sample and the count of texts that it has not fitted.
#[derive(Default)]
pub struct Packer(Mutex<HashMap<Kind, (Sample, u32)>>);

impl Packer {
    pub fn pack(&self, kind: Kind, summary: Summary) -> Packed {
        // A diagnosis has no JSON form.
        if matches!(&summary.body, Body::Workload(workload) if workload.side.diagnosis.is_some()) {
            return Packed::Whole(summary.into());
        }
        let text = serde_json::to_vec(&summary).unwrap_or_default();
        let as_sample = || {
            (
                Sample::new(text[..text.len().min(MAX_SAMPLE_BYTES)].into()),
                0,
            )
        };
        let sample = Arc::clone(&self.0.lock().entry(kind).or_insert_with(as_sample).0);
        let bytes = compress_prepend_size_with_dict(&text, &sample);
        if bytes.len() > text.len() / 3
            && let Some(known) = self.0.lock().get_mut(&kind)
        {
            known.1 += 1;
            if known.1 >= MISFITS_FOR_NEW_SAMPLE {
                *known = as_sample();
            }
        }
        let packed = Packed::Compressed(bytes.into(), sample);
        debug_assert!(
            keeps_workload(&summary, &packed),
            "packing has changed a {}",
            kind.kind
        );
        packed
    }
}

/// A field that serde skips would be lost in silence.
fn keeps_workload(summary: &Summary, packed: &Packed) -> bool {
    match &summary.body {
        Body::Workload(before) => {
            matches!(&packed.unpack().body, Body::Workload(after) if after == before)
        }
        _ => true,
    }
}

impl Packed {
    pub fn unpack(&self) -> Arc<Summary> {
        match self {
            Self::Whole(summary) => Arc::clone(summary),
            Self::Compressed(bytes, sample) => {
                let text = decompress_size_prepended_with_dict(bytes, sample).unwrap_or_default();
                Arc::new(serde_json::from_slice(&text).unwrap_or_default())
            }
        }
    }

    pub fn is(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Compressed(a, _), Self::Compressed(b, _)) if Arc::ptr_eq(a, b))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::digest;

    #[test]
    fn summaries_survive_a_change_of_sample_and_then_take_little_room() {
        let packer = Packer::default();
        let unlike = packer.pack(Kind::SERVICE, Summary::default());
        let shared = String::from_iter((0..50_u8).map(|n| digest::of_bytes(&[n])));
        let alike = |number: u32| {
            let summary = Summary {
                uid: format!("{shared}-{number}"),
                ..Summary::default()
            };
            packer.pack(Kind::SERVICE, summary)
        };
        let all = Vec::from_iter((0..=MISFITS_FOR_NEW_SAMPLE).map(alike));

        assert_eq!(unlike.unpack().uid, "");
        for (number, packed) in all.iter().enumerate() {
            assert_eq!(packed.unpack().uid, format!("{shared}-{number}"));
        }
        assert!(
            matches!(all.last(), Some(Packed::Compressed(bytes, _)) if bytes.len() < shared.len() / 10)
        );
    }
}
