#include "grammar/json_formats.hpp"

#include <map>

#include <fmt/core.h>

namespace godwit::grammar {
namespace {

/// Only days that exist, from the year 1 on.
std::string date() {
  const std::string year = R"((000[1-9]|00[1-9]\d|0[1-9]\d\d|[1-9]\d{3}))";
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  return "(" + year +
         R"(-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))" +
         R"(|(\d\d)" + fourth + "|" + fourth + "00)-02-29)";
}

std::string time() {
  const std::string clock = R"(([01]\d|2[0-3]):[0-5]\d)";
  return clock + R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])" + clock + ")";
}

std::string duration() {
  const std::string time = R"(T(\d+H(\d+M)?(\d+S)?|\d+M(\d+S)?|\d+S))";
  return R"(P((\d+Y(\d+M)?(\d+D)?|\d+M(\d+D)?|\d+D)()" + time + ")?|" + time + R"(|\d+W))";
}

std::string ipv4() {
  return fmt::format(R"({0}(\.{0}){{3}})", R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))");
}

std::string ipv6() {
  const auto groups = [](int least, int most) {
    if (most < 1) return std::string();
    return fmt::format("({0}(:{0}){{{1},{2}}}){3}", "[0-9a-fA-F]{1,4}", least == 0 ? 0 : least - 1,
                       most - 1, least == 0 ? "?" : "");
  };
  std::string forms = groups(8, 8) + "|" + groups(6, 6) + ":" + ipv4();
  for (int before = 0; before <= 7; ++before) {
    forms += "|" + groups(before, before) + "::" + groups(0, 7 - before);
    if (before > 5) continue;
    forms += fmt::format("|{}::([0-9a-fA-F]{{1,4}}:){{0,{}}}{}", groups(before, before), 5 - before,
                         ipv4());
  }
  return forms;
}

/// `start` is what may come before the authority or the path, and `first` the extra characters of a
/// path's first segment. Hosts are names or IPv4 addresses.
std::string uri(std::string_view start, std::string_view first) {
  const auto run = [](std::string_view extra) {
    return fmt::format(R"(([\w.~!$&'()*+,;={}-]|%[0-9a-fA-F]{{2}}))", extra);
  };
  return fmt::format(
      R"({0}(//({1}*@)?{2}*(:\d*)?(/{3}*)?|/({4}{3}*)?|{5}+(/{3}*)?|)(\?{6}*)?(#{6}*)?)", start,
      run(":"), run(""), run(":@/"), run(":@"), run(first), run(":@/?"));
}

std::string uuid(std::string_view version, std::string_view variant) {
  return fmt::format("(?i){0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", "[0-9a-f]", version,
                     variant);
}

std::map<std::string, StringFormat, std::less<>> make_formats() {
  const std::string absolute = uri("[a-zA-Z][a-zA-Z0-9+.-]*:", ":@");
  const std::string label = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?";
  const std::string base64 = "([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}(==|[A-Za-z0-9+/]=))?";
  std::map<std::string, StringFormat, std::less<>> formats = {
      {"date", {date()}},
      {"time", {time()}},
      {"date-time", {date() + "T" + time()}},
      {"duration", {duration()}},
      {"email",
       {fmt::format(R"({0}(\.{0})*@({1}\.)+[a-zA-Z]{{2,}})", R"([\w!#$%&'*+/=?^`{|}~-]+)",
                    "[a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*")}},
      {"hostname", {label + R"((\.)" + label + ")*", 253}},
      {"ipv4", {ipv4()}},
      {"ipv6", {ipv6()}},
      {"uri", {absolute}},
      {"url", {absolute}},
      {"uri-reference", {absolute + "|" + uri("", "@")}},
      {"uuid", {uuid("[0-9a-f]", "[0-9a-f]")}},
      {"json-pointer", {"(/([^/~]|~[01])*)*"}},
      {"base64", {base64}},
      {"byte", {base64}},
      {"base64url", {R"(([\w-]{4})*([\w-]{2}(==|[\w-]=))?)"}},
      {"ipvanyaddress", {ipv4() + "|" + ipv6()}},
      {"fraction", {R"(-?(0|[1-9]\d*)(/[1-9]\d*)?)"}},
  };
  // Each of these is written only in its ASCII form.
  formats["idn-email"] = formats["email"];
  formats["idn-hostname"] = formats["hostname"];
  formats["iri"] = formats["uri"];
  formats["iri-reference"] = formats["uri-reference"];
  for (const char* version : {"1", "3", "4", "5", "6", "7", "8"}) {
    formats[std::string("uuid") + version] = {uuid(version, "[89ab]")};
  }
  for (const char* any : {"password", "binary", "path", "file-path", "directory-path"})
    formats[any];
  return formats;
}

}  // namespace

std::optional<StringFormat> string_format(std::string_view name) {
  static const auto formats = make_formats();
  const auto format = formats.find(name);
  if (format == formats.end()) return std::nullopt;
  return format->second;
}

}  // namespace godwit::grammar
