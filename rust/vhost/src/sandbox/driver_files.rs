//! Which files are the driver's.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::engine::Engine;
use crate::flags::Flags;
use crate::process;

/// Each is a list of manifests, or of folders that hold some.
const MANIFEST_VARIABLES: [&str; 9] = [
    "VK_DRIVER_FILES",
    "VK_ICD_FILENAMES",
    "VK_ADD_DRIVER_FILES",
    "VK_LAYER_PATH",
    "VK_ADD_LAYER_PATH",
    "VK_IMPLICIT_LAYER_PATH",
    "VK_ADD_IMPLICIT_LAYER_PATH",
    "__EGL_VENDOR_LIBRARY_FILENAMES",
    "__EGL_VENDOR_LIBRARY_DIRS",
];

/// Where the loader and the drivers look for the folders of `SETTINGS`.
const BASE_VARIABLES: [&str; 4] = ["XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "XDG_DATA_HOME", "XDG_DATA_DIRS"];
const BASES: [&str; 5] = ["/etc", "/etc/xdg", "/usr/local/etc", "/usr/local/share", "/usr/share"];
const BASES_IN_HOME: [&str; 2] = [".config", ".local/share"];
const BASES_BESIDE_LIBRARIES: [&str; 2] = ["../etc", "../share"];
const SETTINGS: [&str; 7] = [
    "vulkan/icd.d",
    "vulkan/implicit_layer.d",
    "vulkan/explicit_layer.d",
    "glvnd/egl_vendor.d",
    "drirc.d",
    "libdrm",
    "nvidia",
];

/// What the kernel tells of this process, the processors, memory and NVIDIA's module.
const STATE: [&str; 11] = [
    "/proc/self",
    "/proc/stat",
    "/proc/filesystems",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/proc/devices",
    "/proc/modules",
    "/proc/driver/nvidia",
    "/proc/sys/vm",
    "/sys/devices/system",
    "/sys/module/nvidia",
];

const PCI_DEVICES: &str = "/sys/bus/pci/devices";

/// Some of them may not exist.
pub struct DriverFiles {
    pub readable: Vec<PathBuf>,
    pub listable: Vec<PathBuf>,
    /// In /proc and /sys, with all that is below them.
    pub state: Vec<PathBuf>,
    pub devices: Vec<PathBuf>,
}

fn entries(folder: impl AsRef<Path>, wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    all.filter(move |entry| wanted(&entry.file_name().to_string_lossy())).map(|entry| entry.path())
}

fn listed_in(variables: &[&str]) -> Vec<PathBuf> {
    variables
        .iter()
        .filter_map(env::var_os)
        .flat_map(|list| Vec::from_iter(env::split_paths(&list)))
        .collect()
}

fn is_library(name: &str) -> bool {
    name.ends_with(".so") || name.contains(".so.")
}

/// Its own driver needs no render node.
fn is_nvidias(device: &Path) -> bool {
    fs::read_to_string(device.join("vendor")).is_ok_and(|vendor| vendor.trim() == "0x10de")
}

/// A driver and what it needs may lie anywhere. So a child opens the device, and tells what it has mapped.
fn folders_of_libraries(flags: &Flags) -> io::Result<BTreeSet<PathBuf>> {
    let (mut reader, mut writer) = io::pipe()?;
    let Some(child) = process::fork()? else {
        // The daemon meets any error again, and reports it.
        let _engine = Engine::open(flags);
        process::end_child(fs::read("/proc/self/maps").and_then(|maps| writer.write_all(&maps)).is_ok());
    };
    drop(writer);
    let mut maps = Vec::new();
    reader.read_to_end(&mut maps)?;
    let status = child.wait()?;
    if !status.success() {
        return Err(io::Error::other(format!("a trial of the driver ended with {status}")));
    }
    let maps = String::from_utf8_lossy(&maps);
    let libraries =
        maps.lines().filter_map(|line| Some(&line[line.find('/')?..])).filter(|path| is_library(path));
    Ok(libraries.filter_map(|path| Some(Path::new(path).parent()?.into())).collect())
}

impl DriverFiles {
    pub fn find(flags: &Flags) -> io::Result<Self> {
        // First, since NVIDIA's driver makes its device nodes when it is opened.
        let library_folders = folders_of_libraries(flags)?;

        let mut bases = listed_in(&BASE_VARIABLES);
        bases.extend(BASES.map(PathBuf::from));
        bases.extend(env::home_dir().iter().flat_map(|home| BASES_IN_HOME.map(|base| home.join(base))));
        bases.extend(library_folders.iter().flat_map(|at| BASES_BESIDE_LIBRARIES.map(|base| at.join(base))));
        let settings = Vec::from_iter(bases.iter().flat_map(|base| SETTINGS.map(|name| base.join(name))));
        let (manifest_folders, manifests): (Vec<_>, Vec<_>) =
            listed_in(&MANIFEST_VARIABLES).into_iter().partition(|path| path.is_dir());

        let mut readable =
            ["/proc/self/exe", "/etc/ld.so.cache", "/etc/drirc", "/dev/urandom"].map(PathBuf::from).to_vec();
        readable.extend(manifests);
        readable.extend(manifest_folders.iter().flat_map(|at| entries(at, |name| name.ends_with(".json"))));
        readable.extend(settings.iter().flat_map(|folder| entries(folder, |_| true)));
        // Not only those that were mapped, since a driver may load its compiler when it first needs it.
        readable.extend(library_folders.iter().flat_map(|folder| entries(folder, is_library)));

        let is_render_node = |name: &str| name.starts_with("renderD");
        let mut state = STATE.map(PathBuf::from).to_vec();
        state.extend(entries("/sys/class/drm", is_render_node).map(|node| node.join("device")));
        state.extend(entries(PCI_DEVICES, |_| true).filter(|device| is_nvidias(device)));

        let mut devices = vec![PathBuf::from("/dev/null")];
        devices.extend(entries("/dev/dri", is_render_node));
        devices.extend(entries("/dev", |name| name.starts_with("nvidia")));

        let buses = ["/dev", PCI_DEVICES].map(PathBuf::from).to_vec();
        Ok(Self { readable, listable: [settings, manifest_folders, buses].concat(), state, devices })
    }
}
