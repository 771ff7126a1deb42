#include "hub/config.hpp"

#include "hub/scoped_environment.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace godwit {
namespace {

class Config : public testing::Test {
 protected:
  Config() { variables.set("HOME", home.path().string()); }

  test::TemporaryFolder home;
  test::ScopedEnvironment variables{
      "HF_ENDPOINT",    "HF_TOKEN",      "HF_TOKEN_PATH",         "HF_HOME",
      "USERPROFILE",    "HF_HUB_CACHE",  "XDG_CACHE_HOME",        "HF_HUB_OFFLINE",
      "CURL_CA_BUNDLE", "SSL_CERT_FILE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_DISABLE_IMPLICIT_TOKEN"};
};

TEST_F(Config, TheMostSpecificVariableNamesTheCache) {
  EXPECT_EQ(HubConfig::from_environment().cache, home / ".cache/huggingface/hub");
  variables.set("XDG_CACHE_HOME", "/xdg");
  EXPECT_EQ(HubConfig::from_environment().cache, "/xdg/huggingface/hub");
  variables.set("HF_HOME", "~/hf");
  EXPECT_EQ(HubConfig::from_environment().cache, home / "hf/hub");
  variables.set("HF_HUB_CACHE", "/models");
  EXPECT_EQ(HubConfig::from_environment().cache, "/models");
}

TEST_F(Config, SaysWhenThereIsNoPlaceForTheCache) {
  variables.set("HOME", std::nullopt);
  EXPECT_TRUE(
      test::fails_with(HubConfig::from_environment, ErrorCode::InvalidArgument, {"HF_HOME"}));
}

TEST_F(Config, TheTokenComesFromAVariableOrAFile) {
  variables.set("HF_HOME", home.path().string());
  EXPECT_EQ(HubConfig::from_environment().token, "");
  test::write_file(home / "token", "saved\r\n");
  EXPECT_EQ(HubConfig::from_environment().token, "saved");
  test::write_file(home / "other", "elsewhere");
  variables.set("HF_TOKEN_PATH", (home / "other").string());
  EXPECT_EQ(HubConfig::from_environment().token, "elsewhere");
  variables.set("HF_TOKEN", " given\n");
  EXPECT_EQ(HubConfig::from_environment().token, "given");
}

TEST_F(Config, TheTokenCanBeWithheld) {
  variables.set("HF_HOME", home.path().string());
  test::write_file(home / "token", "saved");
  variables.set("HF_HUB_DISABLE_IMPLICIT_TOKEN", "0");
  EXPECT_EQ(HubConfig::from_environment().token, "saved");
  variables.set("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1");
  EXPECT_EQ(HubConfig::from_environment().token, "");
  variables.set("HF_TOKEN", "given");
  EXPECT_EQ(HubConfig::from_environment().token, "");
}

TEST_F(Config, ReadsTheNetworkSettings) {
  EXPECT_EQ(HubConfig::from_environment().endpoint, "https://huggingface.co");
  variables.set("HF_HUB_OFFLINE", "0");
  EXPECT_FALSE(HubConfig::from_environment().offline);
  variables.set("HF_HUB_OFFLINE", "True");
  variables.set("HF_ENDPOINT", "http://localhost:8/hub/");
  variables.set("SSL_CERT_FILE", "/ca.pem");
  variables.set("HF_HUB_DOWNLOAD_TIMEOUT", "90");
  const HubConfig config = HubConfig::from_environment();
  EXPECT_TRUE(config.offline);
  EXPECT_EQ(config.endpoint, "http://localhost:8/hub");
  EXPECT_EQ(config.ca_bundle, "/ca.pem");
  EXPECT_EQ(config.download_timeout, std::chrono::seconds(90));
}

}  // namespace
}  // namespace godwit
