//! The memory pools that admit a request. Most models have one, and a hybrid model has two or three.

use crate::trace::Signal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MemoryPool {
    /// The KV cache of the layers that attend to every token.
    Attention,
    /// The KV cache of the layers that attend to a window of recent tokens.
    Window,
    /// The states of recurrent (Mamba) layers: a few slots for each request, whatever its length.
    State,
}

impl MemoryPool {
    /// From the most general to the most specific. Some releases report the fullest pool as the KV cache, so
    /// of two pools that look equally full the later one is the cause.
    pub(super) const ALL: [Self; 3] = [Self::Attention, Self::Window, Self::State];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Attention => "KV cache",
            Self::Window => "sliding-window pool",
            Self::State => "recurrent state pool",
        }
    }

    pub(super) fn usage(self) -> Signal {
        match self {
            Self::Attention => Signal::KvUsage,
            Self::Window => Signal::WindowUsage,
            Self::State => Signal::StateUsage,
        }
    }
}
