# Public data sets. `files` has, by our name, the path under `address` and the SHA-256.
hausa_newsclass:
  credit: "Hausa news topics (Hedderich et al., 2020). The authors state no licence for the data."
  address: https://raw.githubusercontent.com/uds-lsv/transfer-distant-transformer-african/a46ec8e90334c0fb8ee16a690af1aabf927be902/data/hausa_newsclass
  files:
    dev.tsv: [dev.tsv, ca5629d297dec8c6f7878180ba2aa0a5852bafb57acc6b3ea4dc43cf600446e7]
    test.tsv: [test.tsv, a174e3071e4d1e4713fb73aa93de583909d3bf5231abd0d09ab6ae4087a8f79b]
    train_clean.tsv: [train_clean.tsv, 662bf8849d34f4163032afede21c2f2d103a956a6d6d6925b7a8b2577f8e5c62]
    train_clean_noisy_labels.tsv: [train_clean_noisy_labels.tsv, 6b9cedf948bc6ea1612f0a11ae52db128892152b9d2cd882fd4e4a25b2d9cb25]
    train_noisy.tsv: [train_noisy.tsv, 8e0f3b43e2f8410d54a243b24b67bf13c4ba3749e9497b12ade3fa29caf62948]
hausa_ner:
  credit: "Hausa named entities (Hedderich et al., 2020). The authors state no licence for the data."
  address: https://raw.githubusercontent.com/uds-lsv/transfer-distant-transformer-african/a46ec8e90334c0fb8ee16a690af1aabf927be902/data/hausa_ner
  files:
    dev.tsv: [dev.tsv, f1bf48475498ed6c481840697c8a21d62de6e9044636a296bfe56d15bcd2e044]
    test.tsv: [test.tsv, 139656b6a36946cbe3d19a8dd06689c23429c07fe82d59a9de631b8a0e4e69e3]
    train_clean.tsv: [train_clean.tsv, ab8cf3e36e6ccba84168c8ddfd148b7abf20f97bb150c19cb579cc667de9b20b]
    train_clean_noisy_labels.tsv: [train_clean_noisy_labels.tsv, b20b706309f8002976543038dda333a0ac7bf323e3498ce3166329847f898afe]
    train_noisy.tsv: [train_noisy.tsv, 4cd32087e802a0bf9bda55a7af74c7953ca567525bfe391b702a3e65b5629289]
tabmwp:
  credit: "TabMWP (Lu et al., 2023). CC BY-NC-SA 4.0: for non-commercial use only."
  address: https://raw.githubusercontent.com/lupantech/PromptPG/7cf61b1bec07222fc24b4f5a1410911f77c2d2c9/data/tabmwp
  files:
    problems_dev1k.json: [problems_dev1k.json, e8a3acdb3726c7ab1e2eae0f72665b62c3794d8867d97484db02dd532cf71a4a]
    problems_test1k.json: [problems_test1k.json, bf34a84d359c48ba8f401c49f65363858a8a63530921d319b175550e1f352f69]
dailydialog:
  credit: "DailyDialog (Li et al., 2017), from ConvLab-3. CC BY-NC-SA 4.0: for non-commercial use only."
  address: https://raw.githubusercontent.com/ConvLab/ConvLab-3/2a168fc9843e54a468ddec71e001b7559c36aff4/data/unified_datasets/dailydialog
  files:
    data.zip: [data.zip, b1f38f3bf5431f9384107011a943f1a3446027721292e3a248a894b7766fa9d3]
pandalm:
  credit: "The PandaLM test set (Wang et al., 2024). Apache License 2.0."
  address: https://raw.githubusercontent.com/WeOpenML/PandaLM/3871806e72b4832f815ecafd24d3503c73403f48/data
  files:
    gpt-3.5-turbo-testset-v1.json: [gpt-3.5-turbo-testset-v1.json, 4c00aa7b3eeae504050a037422ba6f5b0a2ee041680f47bb77b8a4b549b128e3]
    testset-v1.json: [testset-v1.json, cc154f9067c7382d7ea86f8f246511a5e1ac87e1fddd845c5938d789505b07a4]
imitation_rollouts:
  credit: "Policy rollouts from the imitation library (Gleave et al., 2022). MIT licence."
  address: https://raw.githubusercontent.com/HumanCompatibleAI/imitation/e5ef18806c449ca47153b494a02471c5e2ae3a14/tests/testdata/expert_models
  files:
    cartpole_0/final.npz: [cartpole_0/rollouts/final.npz, f2dc865565d635767a6485af08047e3437d14609884006e5f3d8a0b73a72ca5a]
    pendulum_0/final.npz: [pendulum_0/rollouts/final.npz, 87ba63200068de7128849e9dc29e50be2daaec805bff51aad06229a747a2e5d5]
