#include "device/emulator/image.hpp"

#include <link.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <optional>
#include <string>

namespace estoc::detail::emulated {
namespace {

struct LoadedObject {
  std::uintptr_t code;  // an address that it must hold
  std::uintptr_t base = 0;
  std::string path{};
  std::vector<Range> segments{};
  Range writable{};
};

LoadedObject object_of(Entry entry) {
  LoadedObject found{reinterpret_cast<std::uintptr_t>(entry)};
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* state) {
        auto& [code, base, path, segments, writable] = *static_cast<LoadedObject*>(state);
        base = object->dlpi_addr;
        path = *object->dlpi_name != 0 ? object->dlpi_name : "/proc/self/exe";
        segments.clear();
        std::uintptr_t begin = 0, end = 0;  // the last writable segment, without its RELRO part
        for (int i = 0; i < object->dlpi_phnum; ++i) {
          const auto& header = object->dlpi_phdr[i];
          if (header.p_type == PT_LOAD) segments.push_back({base + header.p_vaddr, header.p_memsz});
          if (header.p_type == PT_LOAD && (header.p_flags & PF_W) != 0) {
            begin = std::max<std::uintptr_t>(begin, header.p_vaddr);
            end = header.p_vaddr + header.p_memsz;
          }
          if (header.p_type == PT_GNU_RELRO) begin = std::max<std::uintptr_t>(begin, header.p_vaddr + header.p_memsz);
          if (header.p_type == PT_TLS && object->dlpi_tls_data != nullptr)
            segments.push_back({reinterpret_cast<std::uintptr_t>(object->dlpi_tls_data), header.p_memsz});
        }
        writable = {base + begin, std::max(begin, end) - begin};
        return int(std::ranges::any_of(segments, [at = code](const Range& segment) { return segment.holds(at, 1); }));
      },
      &found);
  return found;
}

// Empty if the file lacks them.
template <class T> std::vector<T> read_records(std::istream& file, u64 offset, u64 bytes) {
  std::vector<T> records(bytes / sizeof(T));
  file.seekg(i64(offset)).read(reinterpret_cast<char*>(records.data()), i64(records.size() * sizeof(T)));
  return file ? records : std::vector<T>{};
}

struct Variables {
  std::vector<Range> shared, program;
};

// Finds the variables in the ELF symbol table, or nothing if the file is stripped. A separate section for __shared__
// variables would be simpler, but GCC before 14 ignores the section attribute inside a template.
std::optional<Variables> find_variables(const LoadedObject& object) {
  constexpr std::string_view tag = "B12estoc_shared", guard_prefix = "_ZGV";
  std::ifstream file(object.path, std::ios::binary);
  const auto header = read_records<ElfW(Ehdr)>(file, 0, sizeof(ElfW(Ehdr)));
  if (header.empty()) return {};
  const auto sections = read_records<ElfW(Shdr)>(file, header[0].e_shoff, header[0].e_shnum * sizeof(ElfW(Shdr)));
  const auto table = std::ranges::find(sections, u32{SHT_SYMTAB}, &ElfW(Shdr)::sh_type);
  if (table == sections.end()) return {};
  const auto names = read_records<char>(file, sections[table->sh_link].sh_offset, sections[table->sh_link].sh_size);
  Variables variables;
  for (const auto& symbol : read_records<ElfW(Sym)>(file, table->sh_offset, table->sh_size)) {
    const std::string_view name = &names[symbol.st_name];
    const Range range{object.base + symbol.st_value, symbol.st_size};
    if (ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT || !object.writable.holds(range.begin, range.bytes) ||
        name.starts_with(guard_prefix))
      continue;
    if (name.find(tag) != name.npos) variables.shared.push_back(range);
    // Symbols in estoc::detail are the library's, and reserved names, such as UBSan's cache, are the compiler's.
    else if (name.find("N5estoc6detail") > 3 && !name.starts_with("__"))
      variables.program.push_back(range);
  }
  std::ranges::sort(variables.shared, {}, &Range::begin);
  return variables;
}

}  // namespace

// Other threads may be writing the host's variables, and a symbol's size may count a sanitizer's red zone.
__attribute__((no_sanitize("address", "thread"))) u64 fingerprint(const Image& image) {
  u64 hash = 0;
  for (const Range& variable : image.program_variables) {
    const auto* bytes = reinterpret_cast<const volatile u8*>(variable.begin);
    for (u64 i = 0; i < variable.bytes; ++i) hash = (hash ^ bytes[i]) * 0x100000001b3;
  }
  return hash;
}

Image image_of(Entry entry) {
  static std::map<std::pair<std::uintptr_t, std::string>, std::optional<Variables>> known;
  const LoadedObject object = object_of(entry);
  const auto [found, is_new] = known.try_emplace({object.base, object.path});
  std::optional<Variables>& variables = found->second;
  if (is_new) variables = find_variables(object);
  if (!variables) return {object.segments, {}, {object.writable}, {}};
  return {object.segments, variables->shared, variables->program, object.writable};
}

}  // namespace estoc::detail::emulated
