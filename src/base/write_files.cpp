// Each file is first written in a scratch folder beside its place. When all are there, each is renamed into
// its place, and the scratch folder keeps a link to the file that it replaced, in case a later one fails.
#include "base/write_files.h"

#include <map>
#include <ranges>
#include <set>

#include "base/file_error.h"
#include "base/mapping.h"
#include "base/os/process.h"
#include "base/scratch_folder.h"

namespace tosavk {
namespace {

using os::Kind;

template <typename T>
Result<T> Writing(const std::string& path, os::Expected<T> done) {
  return OrFileError("write", path, std::move(done));
}

os::Path FolderOf(const os::Path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

// Where a path leads.
struct Place {
  os::Path path;
  bool is_stream = false;  // Written to as it is.
};

os::Expected<Place> Locate(const std::string& name) {
  if (name.empty() || name.contains('\0')) return std::unexpected(std::errc::invalid_argument);
  os::Path path = name;
  const os::Expected<os::FileStatus> status = os::Status(path);
  if (!status && status.error() != std::errc::no_such_file_or_directory)
    return std::unexpected(status.error());
  if (Is(Kind::kFolder, status) || !path.has_filename()) return std::unexpected(std::errc::is_a_directory);
  // Link by link, since the last may lead to a file that is yet to be made.
  for (;; path = FolderOf(path) / TRY(os::ReadLink(path))) {
    if (os::NamesOwnStream(path)) return Place{path, true};
    if (!Is(Kind::kLink, os::LinkStatus(path))) break;
  }
  if (status) TRY(os::CheckWritable(name));
  if (status && status->kind != Kind::kFile) return Place{name, true};
  path = TRY(os::Canonical(path));
  os::Path folder = path.parent_path();
  while (folder.has_relative_path() && !os::Exists(folder)) folder = folder.parent_path();
  if (!Is(Kind::kFolder, os::Status(folder))) return std::unexpected(std::errc::not_a_directory);
  TRY(os::CheckWritable(folder));
  return Place{path};
}

Result<> WritePieces(const NewFile& file, const os::File& out) {
  os::Expected<size_t> written = 0;
  const auto write_all = [&](std::span<const std::byte> block) {
    while (!block.empty() && (written = out.Write(block))) block = block.subspan(*written);
    return written.has_value();
  };
  for (const std::span<const std::byte> piece : file.pieces) {
    TRY(ConstantSource(piece).ForEachBlock(write_all));
    TRY(Writing(file.path, written));
  }
  return {};
}

// Undoes all that it did, unless `Commit` succeeds.
class Transaction {
 public:
  ~Transaction() {
    for (const Change& change : std::views::reverse(changes_)) {
      if (change.is_done)
        (void)(change.existed ? os::Rename(change.backup, change.place) : os::Remove(change.place));
    }
    scratch_.clear();
    for (const os::Path& folder : std::views::reverse(made_)) (void)os::Remove(folder);
  }

  Result<> Write(const NewFile& file, const os::Path& place) {
    Change& change = *TRY(Add(file.path, place));
    change.draft = os::Path(change.backup).concat(".new");
    change.existed = os::Exists(place);
    change.inherits = !change.existed && (file.mode & os::Mode::others_read) != os::Mode::none;
    os::File out = TRY(
        Writing(file.path, os::File::Create(change.draft, change.existed ? os::kPrivateFile : file.mode)));
    TRY(WritePieces(file, out));
    if (change.existed) {
      out.CopyAccess(place);
      // Or a power cut could lose both the old bytes and the new.
      TRY(Writing(file.path, out.Flush()));
    }
    return Writing(file.path, out.Close());
  }

  Result<> Remove(const std::string& path) {
    TRY(Add(path, os::Absolute(path)))->existed = true;
    return {};
  }

  Result<> Commit() {
    for (Change& change : changes_) {
      TRY(Writing(change.name,
                  change.draft.empty() ? os::Rename(change.place, change.backup) : Install(change)));
      change.is_done = true;
    }
    changes_.clear();
    made_.clear();
    return {};
  }

 private:
  struct Change {
    std::string name;  // As the caller spelled it.
    os::Path place, backup;
    os::Path draft;  // None for a removal.
    bool existed = false, inherits = false, is_done = false;
  };

  static os::Expected<> Install(Change& change) {
    // A file system with no hard links can keep no backup.
    if (change.existed) (void)os::MakeHardLink(change.place, change.backup);
    const os::Expected<> renamed = os::Rename(change.draft, change.place);
    if (renamed && change.inherits) os::InheritAccess(change.place);
    if (renamed || renamed.error() != os::kInUse || !change.existed) return renamed;
    // What cannot be replaced while it is open may yet be moved aside.
    TRY(os::Rename(change.place, change.backup.concat(".old")));
    change.is_done = true;
    return os::Rename(change.draft, change.place);
  }

  Result<Change*> Add(const std::string& name, const os::Path& place) {
    const os::Path folder = place.parent_path();
    if (!scratch_.contains(folder)) {
      TRY(Writing(name, MakeFolders(folder, os::kSharedFolder,
                                    [&](const os::Path& made) { made_.push_back(made); })));
      ScratchFolder::RemoveAbandoned(folder);
      scratch_.emplace(folder, TRY(ScratchFolder::In(folder)));
    }
    return &changes_.emplace_back(name, place, scratch_.at(folder).path() / std::to_string(changes_.size()));
  }

  const std::shared_ptr<void> held_ = os::HoldInterrupts();  // Until the files are in place or cleared away.
  std::vector<os::Path> made_;
  std::map<os::Path, ScratchFolder> scratch_;  // By the folder that it is in.
  std::vector<Change> changes_;
};

}  // namespace

os::Expected<> MakeFolders(const os::Path& folder, os::Mode mode,
                           const std::function<void(const os::Path&)>& made) {
  if (!folder.has_relative_path() || os::Exists(folder)) return {};
  TRY(MakeFolders(folder.parent_path(), mode, made));
  const os::Expected<> done = os::MakeFolder(folder, mode);
  if (done) made(folder);
  return done || done.error() == std::errc::file_exists ? os::Expected<>() : done;
}

Result<> CheckWritable(const std::string& path) {
  TRY(Writing(path, Locate(path)));
  return {};
}

Result<> WriteFiles(std::span<const NewFile> files, std::span<const std::string> stale) {
  std::vector<Place> places;
  std::set<os::Path> taken;
  for (const NewFile& file : files) {
    const Place& place = places.emplace_back(TRY(Writing(file.path, Locate(file.path))));
    if (!place.is_stream && !taken.insert(place.path).second)
      return Fail(ErrorCode::kIncompatible, "cannot write {:?}: two outputs would go there", file.path);
  }
  // First, since a pipe waits for its reader, and Ctrl-C must end that.
  for (size_t i = 0; i < files.size(); ++i) {
    if (!places[i].is_stream) continue;
    const os::File out = TRY(Writing(files[i].path, os::File::OpenStream(places[i].path)));
    TRY(WritePieces(files[i], out));
  }
  Transaction transaction;
  for (size_t i = 0; i < files.size(); ++i) {
    if (!places[i].is_stream) TRY(transaction.Write(files[i], places[i].path));
  }
  for (const std::string& path : stale) {
    if (!taken.contains(TRY(Writing(path, os::Canonical(path))))) TRY(transaction.Remove(path));
  }
  return transaction.Commit();
}

Result<> WritePrivateFile(const os::Path& path, std::string_view contents) {
  const ScratchFolder scratch = TRY(ScratchFolder::In(FolderOf(path)));
  const os::Path draft = scratch.path() / "new";
  const NewFile file{path.string(), {std::as_bytes(std::span(contents))}};
  os::File out = TRY(Writing(file.path, os::File::Create(draft, os::kPrivateFile)));
  TRY(WritePieces(file, out));
  TRY(Writing(file.path, out.Close()));
  return Writing(file.path, os::Rename(draft, path));
}

}  // namespace tosavk
