//! The devices that fits run on.

use std::fmt;

use super::Backend;
use super::cpu::Cpu;
use crate::error::Result;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Device {
    Cpu,
}

impl Device {
    pub fn open(&self) -> Result<Box<dyn Backend>> {
        match self {
            Self::Cpu => Ok(Box::<Cpu>::default()),
        }
    }

    /// The kind of device. Results repeat exactly on devices of one kind, so it is part of their keys.
    pub fn kind(&self) -> &str {
        match self {
            Self::Cpu => "cpu",
        }
    }

    pub fn precision(&self) -> &'static str {
        match self {
            Self::Cpu => "f32",
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.kind())
    }
}
