//! What carries words between a level and its children.

/// Energies are in picojoules.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Network {
    /// Empty for the mesh that every level has unless it names another.
    pub name: String,
    pub topology: Topology,
    /// By default those of the level.
    pub word_bits: Option<u64>,
    /// For a bit and a millimetre.
    pub wire_energy: f64,
    /// For a word; by default that of the wire across one child.
    pub hop_energy: Option<f64>,
    /// A child's width in micrometres; by default the root of its area.
    pub tile_width: Option<f64>,
    /// Whether hops are estimated from the size of the mesh, or counted along their routes.
    pub estimates_hops: Option<bool>,
    pub router_energy: f64,
    pub ingress_energy: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Topology {
    /// Words enter at the middle of one edge, run along X, and branch along Y.
    #[default]
    Mesh,
    /// Adds partial sums on their way up.
    Tree { adder_energy: f64 },
    /// Costs what a table says.
    Multicast(Multicast),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Multicast {
    pub action: String,
    /// Whether each tensor has an action of its own, named `action_tensor`.
    pub is_per_tensor: bool,
    /// The action's argument that counts the destinations.
    pub argument: String,
    /// The action, the destinations (0 for any number), and the energy of one word.
    pub prices: Vec<(String, u64, f64)>,
}
