//! The files that the confined daemon may reach, as Landlock's rules.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{io, mem};

use landlock::AccessFs::{
    IoctlDev, MakeDir, MakeReg, ReadDir, ReadFile, Refer, RemoveDir, RemoveFile, Truncate, WriteFile,
};
use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, path_beneath_rules,
};

use super::driver_files::DriverFiles;
use crate::flags::Flags;

/// The first in which a file can move between folders, as each entry of the cache does. The list of system
/// calls closes what later ones add.
const LEAST: ABI = ABI::V2;
const NEWEST: ABI = ABI::V5;

pub struct Grants {
    driver: DriverFiles,
    own_folders: Vec<PathBuf>,
}

impl Grants {
    pub fn find(flags: &Flags, scratch: &Path) -> io::Result<Self> {
        let mut own_folders = vec![scratch.into()];
        if let Some(cache) = &flags.cache {
            // As without the sandbox, a cache that cannot be made only costs time.
            _ = DirBuilder::new().recursive(true).mode(0o700).create(cache);
            own_folders.push(cache.clone());
        }
        Ok(Self { driver: DriverFiles::find(flags)?, own_folders })
    }

    pub fn enforce(self) -> Result<(), RulesetError> {
        let DriverFiles { readable, listable, state, devices } = self.driver;
        // A rule binds to an inode, and /proc gives a name a new one unless the old is held open.
        mem::forget(Vec::from_iter(state.iter().map(PathFd::new)));

        let own: BitFlags<AccessFs> =
            ReadFile | ReadDir | WriteFile | Truncate | MakeReg | MakeDir | RemoveFile | RemoveDir | Refer;
        Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(LEAST))?
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(AccessFs::from_all(NEWEST))?
            .create()?
            .add_rules(path_beneath_rules(readable, ReadFile))?
            .add_rules(path_beneath_rules(listable, ReadDir))?
            .add_rules(path_beneath_rules(state, ReadFile | ReadDir))?
            .add_rules(path_beneath_rules(devices, ReadFile | WriteFile | IoctlDev))?
            .add_rules(path_beneath_rules(self.own_folders, own))?
            .restrict_self()
            .map(drop)
    }
}
