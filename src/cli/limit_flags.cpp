#include "cli/limit_flags.hpp"

namespace godwit::cli {

void add_limit_flags(Command command, server::ServerLimits& limits, LimitsFor use) {
  server::for_each_limit(limits, [&]<class T>(const server::LimitOption& option, T& field) {
    if (option.flag == nullptr || (use == LimitsFor::Batch && !option.in_batch)) return;
    command.number(option.flag, field, option.help, static_cast<T>(option.least),
                   static_cast<T>(option.most));
  });
}

}  // namespace godwit::cli
