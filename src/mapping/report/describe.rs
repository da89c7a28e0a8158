//! A problem's outline, for the bindings.

use serde_json::{Map, json};

use crate::mapping::spec::{Level, Problem};

impl Problem {
    /// The names in the order of their indices, the sizes and the ideal bound, as a JSON object.
    pub(crate) fn describe(&self) -> String {
        let (architecture, workload) = (&self.architecture, &self.workload);
        let level = |(index, level): (usize, &Level)| {
            let fanout = architecture.fanout(index);
            json!({"name": level.name, "entries": level.entries, "instances": level.instances(), "fanout": fanout})
        };
        let description = json!({
            "dimensions": workload.dimension_names().zip(&workload.sizes).map(|(name, size)| (name.into(), json!(size))).collect::<Map<_, _>>(),
            "tensors": workload.tensor_names().collect::<Vec<_>>(),
            "levels": architecture.levels.iter().enumerate().map(level).collect::<Vec<_>>(),
            "area_um2": architecture.area_um2(),
            "ideal": self.ideal(),
            "has_mapping": self.mapping.is_some(),
            "warnings": self.warnings,
        });
        description.to_string()
    }
}
