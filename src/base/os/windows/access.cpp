// Who may use a file. A private one is for its user, and for the system and its administrators, who can take
// any file.
#include "base/os/windows/native.h"
// Only after windows.h.
#include <aclapi.h>
#include <sddl.h>

#include "base/result.h"

namespace tosavk::os {
namespace {

// The user, or the owner of what this process makes: that is the administrators if it is elevated.
template <TOKEN_INFORMATION_CLASS kWhich>
PSID OwnSid() {
  static struct {
    PSID sid;  // Both kinds of answer start so, and point into their rest.
    std::byte rest[sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE];
  } answer;
  static DWORD size;
  static const BOOL found =
      GetTokenInformation(GetCurrentProcessToken(), kWhich, &answer, sizeof answer, &size);
  return found ? answer.sid : nullptr;
}

bool IsSelf(PSID sid) {
  const auto is = [&](PSID own) { return sid && own && EqualSid(sid, own); };
  return is(OwnSid<TokenUser>()) || is(OwnSid<TokenOwner>());
}

struct Security {
  Local<> descriptor;
  PSID owner = nullptr;
  ACL* list = nullptr;  // With none, everybody has access.
};

Expected<Security> SecurityOf(const Path& path, DWORD flags = 0) {
  const Handle file = TRY(OpenHandle(path, READ_CONTROL, OPEN_EXISTING, flags));
  Security security;
  PSECURITY_DESCRIPTOR descriptor = nullptr;
  SetLastError(GetSecurityInfo(file.get(), SE_FILE_OBJECT,
                               OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION, &security.owner,
                               nullptr, &security.list, nullptr, &descriptor));
  if (!descriptor) return LastError();
  security.descriptor.reset(descriptor);
  return security;
}

bool LetsOthersRead(const ACCESS_ALLOWED_ACE& entry, PSID owner) {
  if (entry.Header.AceType != ACCESS_ALLOWED_ACE_TYPE || entry.Header.AceFlags & INHERIT_ONLY_ACE)
    return false;
  const PSID sid = const_cast<DWORD*>(&entry.SidStart);
  for (const auto known : {WinLocalSystemSid, WinBuiltinAdministratorsSid, WinCreatorOwnerRightsSid}) {
    if (IsWellKnownSid(sid, known)) return false;
  }
  return entry.Mask & (FILE_READ_DATA | GENERIC_READ | GENERIC_ALL) && !IsSelf(sid) &&
         !(owner && EqualSid(sid, owner));
}

}  // namespace

Expected<NewSecurity> NewSecurity::For(Mode mode) {
  NewSecurity security;
  if ((mode & Mode::others_read) != Mode::none) return security;
  char* sid = nullptr;
  TRY(Check(ConvertSidToStringSidA(OwnSid<TokenUser>(), &sid)));
  const Local<char> user(sid);
  // It inherits nothing, and hands full control down to each of the three.
  const std::string text = Format("D:P(A;OICI;FA;;;{})(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)", user.get());
  void*& descriptor = security.attributes_.lpSecurityDescriptor;
  TRY(Check(ConvertStringSecurityDescriptorToSecurityDescriptorA(text.c_str(), SDDL_REVISION_1, &descriptor,
                                                                 nullptr)));
  security.descriptor_.reset(descriptor);
  return security;
}

// The list is copied as it is, with what it inherited, since the file will take the original's place.
void File::CopyAccess(const Path& original) const {
  const Expected<Security> old = SecurityOf(original);
  if (!old) return;
  SetSecurityDescriptorControl(old->descriptor.get(), SE_DACL_AUTO_INHERIT_REQ, SE_DACL_AUTO_INHERIT_REQ);
  // Each right is asked for only now, since a network's share may let its users write and no more.
  const auto copy = [&](SECURITY_INFORMATION part, DWORD right) {
    const HANDLE file = ReOpenFile(reinterpret_cast<HANDLE>(handle_), right, kShareAll, 0);
    if (file != INVALID_HANDLE_VALUE)
      SetKernelObjectSecurity(Handle(file).get(), part, old->descriptor.get());
  };
  copy(OWNER_SECURITY_INFORMATION, WRITE_OWNER);
  copy(DACL_SECURITY_INFORMATION, WRITE_DAC);
}

// What only follows its folder is not private in itself, or else all in a user's profile would be.
Expected<Mode> ModeOf(const Path& path) {
  const Security security = TRY(SecurityOf(path));
  if (!security.list) return kSharedFile;
  void* entry = nullptr;
  for (DWORD i = 0; GetAce(security.list, i, &entry); ++i) {
    const auto& rule = *static_cast<ACCESS_ALLOWED_ACE*>(entry);
    if (rule.Header.AceFlags & INHERITED_ACE || LetsOthersRead(rule, security.owner)) return kSharedFile;
  }
  return kPrivateFile;
}

// FAT knows no owners, and gives everybody as one.
bool IsOwn(const Path& path) {
  const Expected<Security> security = SecurityOf(path, FILE_FLAG_OPEN_REPARSE_POINT);
  return security &&
         (!security->owner || IsSelf(security->owner) || IsWellKnownSid(security->owner, WinWorldSid));
}

// No release has made a cache here that was not private from the start.
void MakePrivate(const Path&) {}

// If that fails, the file stays private.
void InheritAccess(const Path& path) {
  ACL empty;
  InitializeAcl(&empty, sizeof empty, ACL_REVISION);
  SetNamedSecurityInfoW(Extended(path).data(), SE_FILE_OBJECT,
                        DACL_SECURITY_INFORMATION | UNPROTECTED_DACL_SECURITY_INFORMATION, nullptr, nullptr,
                        &empty, nullptr);
}

}  // namespace tosavk::os
