--
-- PostgreSQL database dump
--

\restrict 8PPZKfoBBjcHzQMYyItOk9UFUwisKatKhQefO1lUcRDHJR7Hci73vZv2p8bY45k

-- Dumped from database version 18.6
-- Dumped by pg_dump version 18.6

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET transaction_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: vector; Type: EXTENSION; Schema: -; Owner: -
--

CREATE EXTENSION IF NOT EXISTS vector WITH SCHEMA public;


--
-- Name: EXTENSION vector; Type: COMMENT; Schema: -; Owner: -
--

COMMENT ON EXTENSION vector IS 'vector data type and ivfflat and hnsw access methods';


--
-- Name: gallery_count(); Type: FUNCTION; Schema: public; Owner: -
--

CREATE FUNCTION public.gallery_count() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM FROM gallery_counts WHERE model = '' FOR UPDATE;
    UPDATE gallery_counts SET count = count + CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END
        WHERE model = TG_ARGV[0];
    RETURN NULL;
END $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: gallery_counts; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.gallery_counts (
    model text NOT NULL,
    count bigint NOT NULL
);


--
-- Name: gallery_format; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.gallery_format (
    version integer NOT NULL
);


--
-- Name: gallery_images; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.gallery_images (
    number bigint NOT NULL,
    thumbnail bytea,
    original bytea NOT NULL
);
ALTER TABLE ONLY public.gallery_images ALTER COLUMN original SET STORAGE EXTERNAL;


--
-- Name: gallery_items; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.gallery_items (
    number bigint NOT NULL,
    id text NOT NULL,
    label text,
    collection text NOT NULL
);


--
-- Name: gallery_items_number_seq; Type: SEQUENCE; Schema: public; Owner: -
--

ALTER TABLE public.gallery_items ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.gallery_items_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: gallery_vectors; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.gallery_vectors (
    number bigint NOT NULL,
    model text NOT NULL,
    vector public.vector NOT NULL
)
PARTITION BY LIST (model);


--
-- Name: gallery_vectors_c4e567b3e2e03223; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.gallery_vectors_c4e567b3e2e03223 (
    number bigint CONSTRAINT gallery_vectors_number_not_null NOT NULL,
    model text CONSTRAINT gallery_vectors_model_not_null NOT NULL,
    vector public.vector CONSTRAINT gallery_vectors_vector_not_null NOT NULL
);


--
-- Name: gallery_vectors_e1a373f6802cafc9; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.gallery_vectors_e1a373f6802cafc9 (
    number bigint CONSTRAINT gallery_vectors_number_not_null NOT NULL,
    model text CONSTRAINT gallery_vectors_model_not_null NOT NULL,
    vector public.vector CONSTRAINT gallery_vectors_vector_not_null NOT NULL
);


--
-- Name: gallery_vectors_c4e567b3e2e03223; Type: TABLE ATTACH; Schema: public; Owner: -
--

ALTER TABLE ONLY public.gallery_vectors ATTACH PARTITION public.gallery_vectors_c4e567b3e2e03223 FOR VALUES IN ('c4e567b3e2e03223');


--
-- Name: gallery_vectors_e1a373f6802cafc9; Type: TABLE ATTACH; Schema: public; Owner: -
--

ALTER TABLE ONLY public.gallery_vectors ATTACH PARTITION public.gallery_vectors_e1a373f6802cafc9 FOR VALUES IN ('e1a373f6802cafc9');


--
-- Data for Name: gallery_counts; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.gallery_counts (model, count) FROM stdin;
	3
c4e567b3e2e03223	3
e1a373f6802cafc9	3
\.


--
-- Data for Name: gallery_format; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.gallery_format (version) FROM stdin;
1
\.


--
-- Data for Name: gallery_images; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.gallery_images (number, thumbnail, original) FROM stdin;
4	\N	\\x89504e470d0a1a0a0000000d4948445200000020000000200802000000fc18eda30000070249444154789c3dd6d98e64d78d05d04df2dc2922b39425c9866db8ddffff671a4a4366c41dcee1b0fb21e506f603df1640900485df66a04166c80adc77fde14ffbc7b7f6ef5fec3f3fe9bf7f927ffe126fbf79fbf5bc7e7efef1cbc72fdfde7fda3f7ec6fbef78ec78028ffbbf9e5ffff3fcf17ff7bfffcff1e3bfaeef7fe8afafbe6d31b5b2466b280504f2df14a8000996b004a948a328d348235b094a508a32141ad52806082852d084152a498580c427a0108508454a04451445531986307a2327c6543927e7c494e6d1100d8139db446d1413a896584a0bc0216025690d61804114a2255a2a14424b3215dea44fd5a7aa257dcd58835bc818f6f4297d36c71ad3926d8234a5b6143aa4d3404b52496be90d304883b4104d438190508c26e724c7526dabe996710fbfbca22bafc9ce254ed885575fee396dd059ab4daeda31292a2a5b5104da7a9fff1f48b130a94aa01bf6198f4da77b46c59cceec8e336cd7e5b11cef88c7a2a7bc787bcbe59576b39a6d98ee22836ca4160494761c2ba0a206994a6d18b202b81a1e0bf56e59b95b2c36ac1db23c787bd7e7efb7f3b7353e281db7d25793b7495f965ae7739abb4e029582881294b6ef1b444454c468cd1ba202381ab971a08e96db3ad6ed5a6fc7f2fa58f6df97fddbd67f6dfe6118325bddb6b8bf8c171bdb6db497902dd8aa8cb02aa23d9f37914f42a15ab354067834f60d7b6bef6b2e2f63ebd7ebb57f39dedfcedfefd7aff7fef34b7ccc0cb56534eef3f698db39dff7e9ebaeaf2757af29d912607b3e6e22224a15d1067849a6ca98a466e156ca9a6adce2ba7cc7f8b8f73f6c7c7bf15fbf8ff77b52f8727251d42573e26597af7fc8f71fbc9db938a6a0643b9e2f10aa521566698b37a66a6fd227f1566565183774d6798b3de2d1e2fd1e7fbec5fb9780843cc75b77319f23ee87bffd593ffe562fcfda3a67a764bbf6bb08554b95ad452b5109184d7dd673a1cf25eaa97ec7e81cc56ed9d7ec2f31beb8482f1e58cea6c792d7fdcad7477ef7677e79e4ede4324aa2e5751321b5a82593ab8016989a36b3261330812d68492500812aade534c5dc5ce55c0cabd4cab186acceade77ac57ae47ae6340ad164dc45ea738b85216ad2202365a23651e92ad0ba35d9a4ad5867bc347c27cd610b55993f64fb9afa25e525b965cd99537acbb44c64215bf3bf5a245686309bd44d87c93463daa0030a70a3bec9f282d715df3784604d3b461ae5ade31f833f787dc9dc2a26b8c02951922a056973dcf109140dd97c355f74ac98ee9caed2a826c945da57dcdef4ed8e9a3017be8eea5a56f5bad7f767fe6dc497f08d6e326823a7f048b244db1c77118a528c266596e69bf81dc36bf2b472a064a6bdd6edabe2a6b3c997aa7e65a66bf8f61cafc7f8ae8fef722ce86a23e73166af4ad3926cb3df450985900adae7511cc99639a52b4a20d69a6db6bdd8bce98b21823c92da75f4f9d1e7bdafbdafd117e968dde7ce358684b6926c53dca010010a42aa408c54a6818da5a20a99cda6c9a6d9daa20ad15196a5d5655cf6d1e5e8da2f6457f4b26bccdd33208146a9667e83027f010084ca144915318888880030539bcd56b3b564195c582dbaf40bcf2b8f2bc6e579855cdeae9c3b2b4a034964e358ff02144cb084004a0aa0402804015a83cd30cd36a7de925b711e5dfa55c7d5afab8f2bea4a9cae676fbde6480926c196d746018434b091814aa623939964b092c832296bd9b69a582681169c4697b1c7beebf92cdf3d9f97ec871dd7d40391169524db38570828a4b1acd218a3624a77ba678e2c0f7a18b359b435a62da60c2927c7801f757df8f5e8e371d6f329cf673b0e76b7888caabf000a292cadb44ccbd1380cbdc7e8c32f8f316ab8c1a7c9a7d5e7cda7eeb6069a0ff1c3fda3fbc7e91fcffa78c8f3a31dbbf691198c6491ad9f0b85944aad347745b7bcb4ce29aedec77c0dbfca87e998669fd7b1dc7cd9862d211a2e79f47c9cf5d8ebf1ace7873cdedbf964ef2d031124d1469f0896546a8672485d8643ea687e4cfd9acf114766b7d6e7752cb7b11c63b9f9b4865886d471f171e2b9ebbecbfed0fd43cf87f68e7464a20acdfb54c242a68a6b7591537048ed16cf364e3f7b1ec9cba66bbe8de5ecebe9ebe5d3156a15c2b3cb71e97eb663b763b7f369c7d3c6291992215568ee8da81284c05507a42b2ed4a17998ef393aafd4cbd673bebaf79ec3cb7df654af109ec3ced1ae2e57d7eb94ebd47eb4714aba664895b40a2b48095218aa0175810343d8ad3af394c8e6363cdde94373683a2bb52a05a3da488c68ee708777fd4cbafd17a84f80052d6a41522488503a39a43c2a232b42222cc3335ab932954c208828cbaa48464884846bb8a56bba5469630921142d119614a420092499646a455666b14a2ba33298c90ca6810924b55859cc42263225532aa5422ba54a1a298410420a1504eaf3b9161458c52a6611c5e267aa50441549c86751044912accf8994aacfe8ff0101843648f641c3d60000000049454e44ae426082
3	\\x5249464674050000574542505650384c670500002f1fc00700b93244f43f7611b5ef7f2828489224b791a2aa1bd465dabfeebfef7b97022a0c7a45014d49001b459224c91191553dcbccccbb7fda3fd38d198e981061cb9324d9aa6ddbb665e6a52c66cc7fa2569099431b7bab504261dbb60d20db59ed213f7efe5534b3bbdddd1ecbdbf3fdf1ea5b3fbcf5e6e7db6f7dbed99faff8fad81aeb5ffef9fbfecd0fff7ff5f57f5f7cf3ffd7dffcfffd2fc7dfff049fc7536fbdbcf7c9ebc75fbe7df6e5db275fbebcf7f9e3b50fe7b3efe4c31b313a98681b820182c162b4dd5808b025503930a1310d620c9ec6e00150d38d06926375e3016a4ea860355a0c548988881a680be084070f3537750178004d30eeffc30084d800966b916ac3ca489028068452049830fa9297ba173537060f06329ff837e084d272b1425a1932e50091466cd242c40604a02feb92a759e71c581780e9c7f3ff005a4b6986999a7116b36a15593215458b236e61b80cf4a5ae733337d7f6daccc33adf4bcceb6bbf0bc0e098baca2b5eedd975b55755952e5a39ca5bb3a56e614028e794c7f278b896d7621ef2509ccbd7b77e0e20d09271c6ab3dbaceaea3bdde70b5ac6ae5d6dcabeee52d6ea18d18d7f178385e17fbe25ccecdbad4c5e0797ff7c7d6622bc3ac3acba36b6fcf378ef30d578bb2b7b7aa7bfb503c9423d5c1e3da9e2ff6e7727f713c5cc7b5bf9f7cbcf5a3006049a6663cbb8ef2ecdadfa8ab2babd0f6f6d6756b1eea0c9ae23a37e7f278f1ff2b8ec773712df2de1480f7577fed33ac70a5663cab8eaaab6ab6abcea6467befba97b77668474fd4e15c1c8be3e15c8b7922cf1d06cffb537f038458134ba7b574a5665c565541a3ec555b39daa13d2a10d6214fce1d733377aeb3f084470fe615abc18003280f4579ccd19447202c45a95251370a0208c8ba81494ffa862701354156bfff4d0b30f28291672d7156f14a0a1c4c31855c322221930ed9430cba928438b53e7e7f4310402a2f3cc646ab621b8f3ac553bc05ca1ece61cb550e0ecc68ce56b3b9f5cc9e11666408480ac0fb0fef0711032ebcc636966dd35ed596f118bb30d7511e69658e8a9542a51cd17364db7a8eda4666afd1cc30750190f76f3f140411d7b868d1b6ed55fda1bfaa2d63cb53c551547aac54a6b27042c956dbe86dab93b9d5ec8948682226c8ebb71f022460d0360eedb12ffa53fda13d154bdef2b83c969571c64aa76ab41aa3e7e8b9d5bcf51c95ad32920120c4fce983200d8e1a62dbb7edb13fb4655fea888ba71297ce9821132e988c1abde7d6d718357a654b4480118089bfde1100e084ae718d4ddfc4b62fb5d181631125e98a152a7732119551d13b7b45eb688948842101d0fdffea6e35e8aa7bd9ce45dcabd3841d69a6e16426111c1854aa54605450805240ff55421a0e180431c635a6d1844830ec6646b955b6cca8a40d47d4c12ae450edac83b98a014084bfb52b08d108350a02340b9162c009b6ca8b7d64b6f29e2e9cc3753d595fae1dd99d1d114acb82f9f97e000d85b388519e8a20e5001bf2285fecc95619259572be5c5f554fd4d3b5233b2c5b5078ff743fa181820112400d908890f7800ff8308fcc8b7db55b25cb7095f374beaaeea7eb0bd9ed01cb4280bf3cda981b7a2f45c815e1156430b37820a76de506478a3d5c7be5cb793aeb3e6c3182829adf1f0e40d021e544a84440d7a00926b39987dd6ccf623854caeece97b3d66176a44c4120e0cf712141ba9182086e043064c201269870b3d30e9b16a37338bbdd9d03ee48815382ebff184023ba250db943065909d24e907098b409b1050ab9fa405a28b801fd8ce9c68490dc0068c381044818246d9a04010117b0aca4a05050147801ae43d39016acfeb6850d814908e654804b808594bd0bc860beb58adc98bb6fc9f7175768b00b931410606100171020bcfaeaee0600	\\x89504e470d0a1a0a0000000d4948445200000020000000200802000000fc18eda30000073049444154789c45d0d98e2dc96d85e1b54846440e7bef3a2dc92d6882a01b097a063f95df55b061430d58f2004d67aaca9d99911141faa2ba61e0bfe64792fffc2f7f50d284257149f2a3d97eba965f3cf22fefe5e777fba73be7a9357dfb6bfce5bbfea77fad7ffcc3f9ddbfd5effe54ffe7757c04af472ebf29dffc76faf6f7f3b7bf9bbffd4df9c9cff3e31b9b674989068a29bb914a2a45e9429203f0803b7c401ce180831144089de2aa217085a8ba88930e38c2233c86fb701f70e320c3923423556842135142a8a406933306a2075aa007dd052e1266aec9cddc109e7e30e0708feea3fb68de0d1486516cd243491566912c9ad455849440ea901610440b36e7700937199646ca3d4f3d839125a5aed2891ede47d77e49ab504a383551ec669b9222cc26c5ac684e020a5dac414ed01d0dac2e7d187ab25e4a9fd736f73e83b2420b938940d17554b603d5460cb18b6a14fb71fef80e24d594d262d36443259c5aa9cfd033a4bbee3d5f7d425bca75bb5ff77abda43602c77df0e6a58412d1a2ede37ced31f4ca2289aa14fbd9f4170545609ac4724e6bb696345cd2893c227368836dbdd4b6f07a4cd7870fe726e7756f44ec531b2f5da79130e2ead7763d23d743c544942214fbd5f4df420aa192c326a63b5283d1a5ec9822e6e1d2239d6d3aaf1baf97e5dc719cebe1ad19fc697a9534e62b78f97955e47624984204422169bf5efe4c82a048e9b2f4f4a1a6719a9e329f5c4f1f15ecaea34d7ead385f96a32e478b9da8297c83ecb01da5b2b4b3d63377a401e9900009d27eb9fe99004170aa723bf4783534cb5d6f6f7c798db60fefdde4cab92ee568f3d1e6e7284fb19a62cc8dafd5e4cc7e947a4c674dc795ce21d790e1efc04f97ff250020301f7c7cd57e49a22d553fbcf1f929ea6bf431526e72ab399d4bd9af97e7b86f984f7ad753f06a57e47dbffc6cf5356dcff4ac7a74f62e0cc26ecb3f0820e85802fd1025d7212f55de363cbfc4fec56fa3ebdc442edc4fd5a3ccfbf4782eebd1a28f4dce6e799bc4dd6b5c9b1f5f7d3b75bfa435c2091b537bdfdfc18ed4b057ee279e4f6e5b6c6fe3ed2de6e1eedda636ea75f5b3c71edca907a38b8a20231843bda55ebd9d683bae8ba3099cb04f0b00c0318067f8278ccfb8bec4f115db57fffa8af56d88e308b7a9c55efb7ed4fdb91fdb6efb89514fbb6ab42bf516bdc9e869f432868d61180217d87fad09810878e4dded33f8b7187f8bf3a36f5fc6a757a4b7de0373b8958ed7eab7fd5ab66aaf47db9f1ccfa36c9b1cfb7c56b97aee3e0facc10231a88102fbe37203101e1ef9f0f21afad1fdef7efddddf3eb7f21af1d467704268ee9c6b94a3dbd6c65b7d6ea7c45ec7eb5bd99e71566d631ab8411f4cb330bb184260ffbe3c10880877bb46de227d757e1ed7e7be7d01b7514ff90a2686a6ce72c10ee773d4b7be6e97e2ec781eb76dc771a6d667e79df68d62495a464a110afb8fe981003cdcb50f39dc9e8eadb78dcfcdfba1cf4623545df621e9a29cf0238edde767376991cf3e9e176b4ddd67c85dd34bd61b631e9e0206fb4fbb03ef009cbc1cd7e0e9ad729c3c3ae8413a87f3eab237e125a3f2ac28572419ec0d5143fbc88859e596d343704f313b72c0c2feca19012002118c011fe1237a0f771f184386cb003b7d681b7a0e0dd7e6929c4942e9a25d0dcc2aa570329d5d16c712c841831d5ddf5f141eec1ec3a379b4ae5793da526dac5d2ab451bb4998d3baa4d3ac676d46cbb0ac29a99ac15c3544211a14408202e34606e080077b70843497ab6b6d725eb25fb2753ec153309c082462b1681c492269bc286ec24558a84a8274914e765082419bbf381d8c80bb76d73eec1ae91aa9f67476dbbbee1d4fc611bdeb50b459fa438759f41229f9238f6f92ad29b24114aebc8c5584440715f6f838de017a581fd6bd5ca3549faa97d3f3e176469c1807cf21d5f458ed60aeb7a9c714a9e036e14753dc279402668e2435519443a0a4d05efe3124420274b73e4a1fd3e5cbe94b8df98c7222557a93d6f53974d3f4b664990a3083f3c80b9785f705f715650667f6c233d30d55a9a4887df8d419a101f1487d4cdd97ea6b8ddb196bc55c992ebaeb017d63ca9659cad069a479d882bca2dc39dfb8de995772659bc1c29ea94a0a28f6f83a18a10ef1c8c3e7366e97dfcf789c71ab582ad39001d9cd723694d4a75ca752e752cbec798d74637a30bfd0eec41d63669dd13268a08262cb9bcb0f17e4e16b8b5b8d971a2f673c6a2c15d9d9454a9130b944f762654de996752e928bdb0c592137e0013e38568e9928642214104b35de01f3c8234a8be98cf98ce58cb5c67a2107ba028ac35984d9c48ac8ac5c0d3941125080193ec357f88a581005c87807ecfa1e500ff34857e416b94569280d538b126811cd51028954a524320bb3a028c4c21322a16744010a7d624c8c44000193f1ff808eefb31ea947ee9147a42005c961a0012a10258d48029310a56b0c831886313222c313020800303a24c08038e810870ea8ffd08021c2a101090829248554e23d121084800a28a008fd7e7a00c0ff0177ba0cf6c4191f3a0000000049454e44ae426082
5	\N	\\x89504e470d0a1a0a0000000d4948445200000020000000200802000000fc18eda3000006f549444154789c4596cb8e25571544633fce3999f75655dbe6616463097e868fe20ff90510124cc0c286eeaeaa9b99e7b17730682126318c35890885fce90f7f1424b0045371aabe997c74f9c9f467c74f450e038c2881d26fb57febf35b5bbf827c13e53e9ef5f5dbfe9f1f3efffcbb4f3ffffee3c71f3e7efceef3fbcbe3c235900b20e0691400a00002a488405254a0090b00801041382c21042810104208091200c014a63295b084271691097814080842014004000450c2400785e017b7453368421414494842004900a4909a69b14a6409cd840622911e8d02804c500981645ad29325b3269be59509665316a399480a45931a14529264a64458ac12b3ae19d174612d64227ddc132048213421a99a66ab4834cbdd7359a82732aa6453b84155291ab00955482498a9b1ca1c6df698a7765d03b1c044fae39b141049494a4096ca701d4dfa4d5778a8cdad24673863d3ac26300df50e078a5233912b748cda4f9cefe561eb583990134cd0dfbe5d209029913281ae38ab1c374948775f9b8d51176f29491329ae526c7a81b485a27049602eedd77ebc6fef85af89e3c4054c2241fffcdd02042bb1285d7818df9a40d9abe06673da35b7991792926e598dcd67ad539b4a535a099431eb75b6f7b7facaf2f9f2f76a17744012f04fdf7f0190037222df8cea9c35df01d016adc73e56c714bb6a3b37b96e7e659bb61155e9dbc2d3587e1ef7773ebf8efba7c7f6e6f5840f6840fcf3f701082678090ec9ea119e6789ea1497a5de79eb6bca61e56d2f7a97393ca29e5617aba521b88fe197dc8ff9f5dbf9f5677f7ad5fd9432e801f5c7af83100cc1a5f9ae495fd7b65ef755b7d04d586cc97dce94f7a6fec4f5411ec3387d5a1de11a5a57624eef793bafaf4efde5a15f1d723bb07578c07cbe24a118c20242d76973afa3edb33c2dbb4336852d4e93f68c78e038a45dea43c5944bb888488d59626e817be025f021f014b2050a605e04042042d150a5fab2026be9fb2a77965daa5bcc0e9e765efa76c9fde2ede2a9c1a53aa5062ba50a8ad38b78833738c5553c60fee1544231955d63d858e659542b4ae5b6cdfb0dddd36225a7f7cb8f13c723c6d649d9736294a7f0bb5a6b6a37e58baca9a3c87569ce2f80df7c3242b18cddd6e1d7e98fe50f71af55efe5fad082555b30b838bb8e03ebd1b572cb79d0d86bcbf6e26dbb35f94ad7aa8fea38ed1a56a65a42fdb7ff324211c6e9b3fbf1f0b7eeaf742fa6f7a25f95e1550fca901839561e296fbdd9785e7aa845df2cefade8f65431fd2a1b3e6c57775bc542952afec33f9d3050b97c2c7f0cff74590bb362f2a42a7a6cc653ec947c601c7a9ef5ad3fc97c9f384d67de3385a5e149e0f57cbe5df32ed19845d200857ff78f4251d048efe9efb49ae6a170891bb2003759a7d943a936c38f73f3f9cce31aeb2ad68d5dea55d6e572dd6be76df079625fa884a718fd173f168a4214f04bbcaad3340ddd786d39b68cc8b1295cb16c9e7ed9aeb9a28f3146b3abfaa3cdd79a59f52aa597fdddeea7ddbab69012a2e9dbbf0bbe00d4542d8a9e4dce0d37cbdd63f739e0e288741c1e5bb95c285cd846ce0ded96629c4d8ea6b8fbdaebb5b5a36ca7b5a925d4d2e7e702519888da328fa624a0a93e1dbda8554570a19668259ab3596c3a9b4eda5243b55aed56d45c9ae1a6b80babb0808a54a4fff45e212a26a232dd8e9077e629731960345dc5cfa0430b4b8dadaca7826e1dd27b4c1d729fed79dd77661535ab2c2dea36b37e69bad1fff6d84420266a58ae3371324ee9a78c904ba9a558c2480fafeb56e787b2a460579b98ba64bfb6977e3dc76a4aad12bb0d29d26c2d5842e97f399b08d4a0463a99b9b802b910138948afa04aa64dabdccb92dab7ba864bc8505a8ddb36aefb9a9b2c6d0c91ab490434a184d2ffdc9b0a54d32cc5d332954b398c5dd83586b72505a1ea5ab097d56a7fa93d2b6153b5a83c392e67775dd262d54c72fcefed08fcafa38ad0345dc36255a221765c1b1f1b8f1a8747d796ab885597eae17594765a4b2da1a5a19c592ed6113eb3c6b24c2315544000f1bf8f2a926ee18ac2bc9177ae678e179e86d7ca37e3a95c2ed066a89ef73af7adb7b6ca165ab7d8af71eb43c75957af6b6d314b46411aa8a0f88fcb55d2528ab2713d110b29329b5cbb1ed037d587f8b4461545f5dceb7ad9c66d9f75a3ee7db29f368f6d2d89e1998d73e7ac08472aa8fe69998a1465516d50004572d7983ad33bfcd472480c255515eed9e6da63dd391ba1324759d863651a08431644c56a588e7450fd085341a1164a0aaaa02b6744c4624c8921d93587901081163ab34a345b9ba9fa921523c349932f9b26e91205e10807d50745a14921452933b11291cc4c662097e4144e210502254de81e654559a19191e949050584008a54a1211ce94875a4a4604114b2124b11642699442698c21086801081083568410b7aa6665ad248250510c197fce4fff5bfb79b1e19f2bdbebf0000000049454e44ae426082
\.


--
-- Data for Name: gallery_items; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.gallery_items (number, id, label, collection) FROM stdin;
3	plain	\N	default
4	sku 1?é	七 'seven'	catalogue
5	replaced	red	catalogue
\.


--
-- Data for Name: gallery_vectors_c4e567b3e2e03223; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.gallery_vectors_c4e567b3e2e03223 (number, model, vector) FROM stdin;
3	c4e567b3e2e03223	[-0.34807935,0.24430072,0.027782274,0.043001823,0.5478651,0.1358791,0.16291714,-0.30860972,-0.16041104,-0.12913011,-0.20941179,0.066942714,0.028891625,-0.37370256,0.1082644,-0.36494565]
4	c4e567b3e2e03223	[-0.21754783,-0.02064884,0.43663272,0.035921697,0.29956663,0.26876658,0.3246615,-0.1581015,-0.03837334,-0.30257007,-0.0044341264,0.06547917,-0.22796503,-0.19053404,0.19836986,-0.4929311]
5	c4e567b3e2e03223	[-0.18256085,-0.0067820903,0.5991338,-0.020966766,0.17063592,-0.15040833,0.2611592,-0.15571234,-0.14287391,-0.23786156,0.07145031,-0.105809584,-0.0064182295,-0.15377422,0.24148843,-0.5364127]
\.


--
-- Data for Name: gallery_vectors_e1a373f6802cafc9; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.gallery_vectors_e1a373f6802cafc9 (number, model, vector) FROM stdin;
3	e1a373f6802cafc9	[-0.2635123,0.27789518,0.10602823,0.09811496,0.5249835,0.078878,0.15865466,-0.36775708,-0.059142172,-0.19034335,-0.25399265,0.079437986,0.10838462,-0.2544449,0.15397695,-0.4236409]
4	e1a373f6802cafc9	[-0.15930505,0.027741924,0.46155787,0.084655024,0.3236664,0.21929404,0.30399138,-0.20592535,0.0266038,-0.34105134,-0.037544012,0.05245528,-0.13865744,-0.10015999,0.2331173,-0.51107514]
5	e1a373f6802cafc9	[-0.15025045,0.03657606,0.5883166,0.029554544,0.20184413,-0.13725853,0.23986173,-0.1874358,-0.070168674,-0.28549808,0.050003126,-0.0879177,0.056242038,-0.09080669,0.26558733,-0.54611546]
\.


--
-- Name: gallery_items_number_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.gallery_items_number_seq', 5, true);


--
-- Name: gallery_counts gallery_counts_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.gallery_counts
    ADD CONSTRAINT gallery_counts_pkey PRIMARY KEY (model);


--
-- Name: gallery_images gallery_images_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.gallery_images
    ADD CONSTRAINT gallery_images_pkey PRIMARY KEY (number);


--
-- Name: gallery_items gallery_items_id_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.gallery_items
    ADD CONSTRAINT gallery_items_id_key UNIQUE (id);


--
-- Name: gallery_items gallery_items_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.gallery_items
    ADD CONSTRAINT gallery_items_pkey PRIMARY KEY (number);


--
-- Name: gallery_vectors gallery_vectors_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.gallery_vectors
    ADD CONSTRAINT gallery_vectors_pkey PRIMARY KEY (number, model);


--
-- Name: gallery_vectors_c4e567b3e2e03223 gallery_vectors_c4e567b3e2e03223_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.gallery_vectors_c4e567b3e2e03223
    ADD CONSTRAINT gallery_vectors_c4e567b3e2e03223_pkey PRIMARY KEY (number, model);


--
-- Name: gallery_vectors_e1a373f6802cafc9 gallery_vectors_e1a373f6802cafc9_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.gallery_vectors_e1a373f6802cafc9
    ADD CONSTRAINT gallery_vectors_e1a373f6802cafc9_pkey PRIMARY KEY (number, model);


--
-- Name: gallery_items_collection_number_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX gallery_items_collection_number_idx ON public.gallery_items USING btree (collection, number);


--
-- Name: gallery_items_label_number_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX gallery_items_label_number_idx ON public.gallery_items USING btree (label, number);


--
-- Name: gallery_vectors_c4e567b3e2e03223_vector_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX gallery_vectors_c4e567b3e2e03223_vector_idx ON public.gallery_vectors_c4e567b3e2e03223 USING hnsw (((vector)::public.vector(16)) public.vector_ip_ops);


--
-- Name: gallery_vectors_e1a373f6802cafc9_vector_idx; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX gallery_vectors_e1a373f6802cafc9_vector_idx ON public.gallery_vectors_e1a373f6802cafc9 USING hnsw (((vector)::public.vector(16)) public.vector_ip_ops);


--
-- Name: gallery_vectors_c4e567b3e2e03223_pkey; Type: INDEX ATTACH; Schema: public; Owner: -
--

ALTER INDEX public.gallery_vectors_pkey ATTACH PARTITION public.gallery_vectors_c4e567b3e2e03223_pkey;


--
-- Name: gallery_vectors_e1a373f6802cafc9_pkey; Type: INDEX ATTACH; Schema: public; Owner: -
--

ALTER INDEX public.gallery_vectors_pkey ATTACH PARTITION public.gallery_vectors_e1a373f6802cafc9_pkey;


--
-- Name: gallery_items counted; Type: TRIGGER; Schema: public; Owner: -
--

CREATE CONSTRAINT TRIGGER counted AFTER INSERT OR DELETE ON public.gallery_items DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION public.gallery_count('');


--
-- Name: gallery_vectors_c4e567b3e2e03223 counted; Type: TRIGGER; Schema: public; Owner: -
--

CREATE CONSTRAINT TRIGGER counted AFTER INSERT OR DELETE ON public.gallery_vectors_c4e567b3e2e03223 DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION public.gallery_count('c4e567b3e2e03223');


--
-- Name: gallery_vectors_e1a373f6802cafc9 counted; Type: TRIGGER; Schema: public; Owner: -
--

CREATE CONSTRAINT TRIGGER counted AFTER INSERT OR DELETE ON public.gallery_vectors_e1a373f6802cafc9 DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION public.gallery_count('e1a373f6802cafc9');


--
-- Name: gallery_images gallery_images_number_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.gallery_images
    ADD CONSTRAINT gallery_images_number_fkey FOREIGN KEY (number) REFERENCES public.gallery_items(number) ON DELETE CASCADE;


--
-- Name: gallery_vectors gallery_vectors_number_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE public.gallery_vectors
    ADD CONSTRAINT gallery_vectors_number_fkey FOREIGN KEY (number) REFERENCES public.gallery_items(number) ON DELETE CASCADE;


--
-- PostgreSQL database dump complete
--

\unrestrict 8PPZKfoBBjcHzQMYyItOk9UFUwisKatKhQefO1lUcRDHJR7Hci73vZv2p8bY45k

